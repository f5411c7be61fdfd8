#pragma once

#include <cstdio>
#include <cstdlib>
#include <iostream>

namespace rankwise::kube {

/// How a program that used a Client must end. cpprestsdk's threads may still be closing a cancelled
/// watch, and would crash in an OpenSSL that static destructors have already torn down.
[[noreturn]] inline void exit_process(int code) {
  std::cout.flush();
  std::fflush(nullptr);
  std::_Exit(code);
}

}  // namespace rankwise::kube
