#pragma once

/// The whole C++ API. Communicator needs the target rankwise::comm, and the rest rankwise::runtime.

#include "rankwise/buffer.h"
#include "rankwise/checkpoints.h"
#include "rankwise/communicator.h"
#include "rankwise/config.h"
#include "rankwise/data_loader.h"
#include "rankwise/device_loader.h"
#include "rankwise/error.h"
#include "rankwise/init.h"
#include "rankwise/log.h"
#include "rankwise/parallel.h"
#include "rankwise/process_state.h"
#include "rankwise/seeds.h"
#include "rankwise/sources.h"
#include "rankwise/topology.h"
#include "rankwise/version.h"
