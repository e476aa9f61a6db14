"""Which system files a build used, and which Debian packages the lists in requirements/ bring."""

import functools
import os
import re
import subprocess
from pathlib import Path

from .peers import require_program

RELATIONS = (
    "${db:Status-Status}\t${Package}\t${Essential}\t${Provides}\t${Pre-Depends},${Depends}\n"
)


def output(*words):
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, check=True).stdout


def listed(*lists):
    return [name for path in lists for name in re.findall(r"^[a-z]\S+", path.read_text(), re.M)]


def first_choices(relations):
    """Of `a (>= 1) | b, c:any`, a and c: what apt takes on a machine that has none of them."""
    return re.findall(r"(?:^|,) *([a-z0-9.+-]+)", relations)


def with_dependencies(packages):
    """These, the packages that every system has, and all that they depend on."""
    needs, providers, waiting = {}, {}, list(packages)
    for line in output(require_program("dpkg-query"), "-W", "-f", RELATIONS).splitlines():
        status, name, essential, provides, depends = line.split("\t")
        if status == "installed":
            needs[name] = first_choices(depends)
            waiting += [name] if essential == "yes" else []
            for virtual in first_choices(provides):
                providers.setdefault(virtual, []).append(name)
    for virtual, names in providers.items():
        if len(names) == 1:
            needs.setdefault(virtual, names)
    found = set()
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += needs.get(name, [])
    return found


@functools.cache
def real_folder(folder):
    return os.path.realpath(folder)


def located(path):
    """Follows links to folders alone: libz.so and what it points to are in different packages."""
    folder, name = os.path.split(path)
    return os.path.join(real_folder(folder), name)


@functools.cache
def owners():
    return {
        located(path): listing.stem.partition(":")[0]
        for listing in Path("/var/lib/dpkg/info").glob("*.list")
        for path in listing.read_text(errors="replace").splitlines()
    }


def files_used(build, *targets):
    """The headers that the compiler read and the libraries that the linker was given."""
    commands = output("ninja", "-C", build, "-t", "commands", *targets)
    objects = re.findall(r" -o (\S+\.o) ", commands)
    dependencies = output("ninja", "-C", build, "-t", "deps", *objects)
    files = set(re.findall(r"^    (/.*)", dependencies, re.M))
    files.update(re.findall(r"(?<= )/\S+\.(?:a|so[.\d]*)(?=\s)", commands))
    for name in set(re.findall(r" -l(\S+)", commands)):
        choices = (output("cc", f"-print-file-name=lib{name}.{kind}") for kind in ("so", "a"))
        files.add(next((path.strip() for path in choices if path[0] == "/"), f"/lib{name}"))
    return set(map(located, files))


def undeclared(files, packages):
    """Each of the files that installing the packages would not bring, with its owner or None."""
    brought = with_dependencies(packages)
    return {path: owners().get(path) for path in files if owners().get(path) not in brought}
