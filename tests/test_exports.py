import subprocess
import sys

import raid_engine


def test_every_exported_name_resolves():
    assert all(
        callable(getattr(raid_engine, name)) for name in set(raid_engine.__all__) - {"__version__"}
    )
    assert not hasattr(raid_engine, "absent")


def test_version_loads_no_numerical_library_and_submodules_are_attributes():
    program = (
        "import sys, raid_engine; from raid_cli.__main__ import main\n"
        "sys.argv[1:] = ['--version']; main(); print('numpy' in sys.modules)\n"
        "print(raid_engine.msu.entropy is raid_engine.entropy)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.split() == [raid_engine.__version__, "False", "True"]
