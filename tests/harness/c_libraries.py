"""Builds the small C libraries with which tests inject faults."""

import subprocess


def build_library(source, library):
    subprocess.run(["cc", "-O3", "-shared", "-fPIC", source, "-o", library], check=True)
    return library
