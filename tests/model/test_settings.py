"""Settings are declared once, and a message names each as its user wrote it."""

import inspect

import pytest

import raterseg
from raterseg import RatersegError
from raterseg.core.errors import argument, flags_in_messages


@pytest.mark.parametrize(
    ("asked", "in_python", "in_the_command"),
    [
        (("batch_size",), "batch_size", "--batch-size"),
        (("skip_bad", True), "skip_bad=True", "--skip-bad"),
        (("pretrained", False), "pretrained=False", "--no-pretrained"),
        (("patterns", ["a b", "c"]), "patterns=['a b', 'c']", "--pattern 'a b' --pattern c"),
        (("options", {"freeze": False}), "options={'freeze': False}", "--option freeze=false"),
    ],
)
def test_an_argument_is_spelt_for_its_user(asked, in_python, in_the_command):
    with flags_in_messages():
        assert argument(*asked) == in_the_command
    assert argument(*asked) == in_python


def test_an_error_names_the_flag_in_the_command_and_the_argument_in_python(cli, synthetic, tmp_path):
    assert "--batch-size is 0" in cli("train", synthetic, "-o", tmp_path, "--batch-size", 0).err
    with pytest.raises(RatersegError, match=r"^batch_size is 0"):
        raterseg.train(synthetic, batch_size=0)


def test_a_setting_that_a_function_does_not_take_is_a_type_error(synthetic, tmp_path):
    assert "seed" in inspect.signature(raterseg.train).parameters
    with pytest.raises(TypeError, match="seed"):
        raterseg.compare(synthetic, tmp_path, methods=["naive"], seed=1)
