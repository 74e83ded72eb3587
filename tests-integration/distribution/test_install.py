import shutil
import subprocess

import pytest

from quickstart.environments import CIAN, PROXY


def wheel_of(package, clone, folder):
    subprocess.run(["uv", "build", "--quiet", f"--out-dir={folder}", clone / "packages" / package], check=True)
    return next(folder.glob(f"{package.replace('-', '_')}-*.whl"))


@pytest.mark.parametrize("packages", [[CIAN], [PROXY], [CIAN, PROXY]], ids="+".join)
def test_from_wheels(packages, clone, install, tmp_path):
    wheels = [wheel_of(package, clone, tmp_path) for package in packages]
    shutil.rmtree(clone)
    install(*wheels).check_holds_only(*packages)


@pytest.mark.parametrize("package", [CIAN, PROXY])
def test_from_git(package, clone, install):
    installation = install(f"git+{clone.as_uri()}#subdirectory=packages/{package}")
    shutil.rmtree(clone)
    installation.check_holds_only(package)
