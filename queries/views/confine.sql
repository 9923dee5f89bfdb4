-- From here on, SQL can reach no file, extension or setting.
SET preserve_insertion_order = true;
SET enable_external_access = false;
SET lock_configuration = true;
