#include <gmock/gmock.h>

#include "rankwise/init.h"

int main(int argc, char** argv) {
  rankwise::init(argc, argv);
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
