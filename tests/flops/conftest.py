import pytest

from tests.conftest import installed


@pytest.fixture(scope="module")
def transformers(torch):
    return installed("transformers", "oracle")


@pytest.fixture
def build(transformers, tmp_path):
    def build(model_type, keys, task="AutoModelForCausalLM"):
        config = transformers.AutoConfig.for_model(model_type, **keys)
        model = getattr(transformers, task).from_config(
            config, attn_implementation="eager", experts_implementation="eager"
        )
        config.architectures = [type(model).__name__]
        config.save_pretrained(tmp_path)
        return model

    return build
