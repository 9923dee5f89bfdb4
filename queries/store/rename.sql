-- Names a file as the user did, where it was read by another path.
UPDATE process SET path = $shown WHERE path = $path;
UPDATE read_warning SET path = $shown WHERE path = $path;
