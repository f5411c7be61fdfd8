# A sanitized module loads only into a program that holds the sanitizer's runtime. So this links the
# interpreter anew, as venv/bin/python, which sees the packages of the ordinary one.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Embed)
set(venv ${PROJECT_BINARY_DIR}/venv)
cmake_path(GET Python_EXECUTABLE PARENT_PATH home)
file(CONFIGURE OUTPUT ${venv}/pyvenv.cfg CONTENT "home = ${home}\ninclude-system-site-packages = true\n")
file(CONFIGURE OUTPUT ${venv}/main.cpp CONTENT [[
#include <Python.h>
// Python frees little at its exit.
extern "C" const char* __asan_default_options() { return "detect_leaks=0"; }
int main(int argc, char** argv) { return Py_BytesMain(argc, argv); }
]])
add_executable(sanitized_python ${venv}/main.cpp)
target_link_libraries(sanitized_python PRIVATE Python::Python)
# As in the ordinary interpreter, its path to libraries then holds for those that packages load.
target_link_options(sanitized_python PRIVATE LINKER:--disable-new-dtags)
set_target_properties(sanitized_python PROPERTIES
                      OUTPUT_NAME python RUNTIME_OUTPUT_DIRECTORY ${venv}/bin ENABLE_EXPORTS ON)
