#pragma once

#include <string>
#include <vector>

/// What the command line leaves to the machine.
namespace rankwise::agent {

/// PYTHON_EXEC, else the first of python and python3 on PATH.
std::string python_program();
/// Puts the interpreter before a command that starts with a `.py` file.
std::vector<std::string> with_python_for_script(std::vector<std::string> command);

int cpu_count();

}  // namespace rankwise::agent
