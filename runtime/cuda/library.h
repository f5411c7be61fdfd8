#pragma once

/// Raw calls into the CUDA driver, for the rest of this folder. Its versioned functions never
/// change, and all return an int status, so no header of the toolkit is needed.
namespace rankwise::cuda {

inline constexpr int kSuccess = 0;
inline constexpr int kNotReady = 600;

/// Throws Error if the driver or the function is missing.
void* driver_function(const char* name);
void check_status(const char* name, int status);

/// Each argument must have exactly the type that the function takes.
template <class... Args>
int try_call(const char* name, Args... arguments) {
  return reinterpret_cast<int (*)(Args...)>(driver_function(name))(arguments...);
}

template <class... Args>
void call(const char* name, Args... arguments) {
  check_status(name, try_call(name, arguments...));
}

}  // namespace rankwise::cuda
