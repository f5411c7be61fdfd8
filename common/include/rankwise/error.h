#pragma once

#include <stdexcept>

namespace rankwise {

/// The base of everything that Rankwise throws.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An argument, a variable or a stored state that cannot be used. Python: also a ValueError.
class ConfigError : public Error {
 public:
  using Error::Error;
};

/// A wait that ran out of time. Python: also a TimeoutError.
class TimeoutError : public Error {
 public:
  using Error::Error;
};

/// Another rank failed, died or cannot be reached.
class PeerError : public Error {
 public:
  using Error::Error;
};

/// A data file that cannot be read, or a sample that cannot be made.
class DataError : public Error {
 public:
  using Error::Error;
};

}  // namespace rankwise
