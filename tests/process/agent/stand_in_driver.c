// Two GPUs and NCCL in host memory, with the fault that STAND_IN_FAULT names.
#include <stdlib.h>
#include <string.h>

enum { kSide = 1024, kValues = kSide * kSide };
static long current;
static float* reduced[2];
static int joined;

static int has(const char* fault) { return strcmp(getenv("STAND_IN_FAULT"), fault) == 0; }

int cuInit(unsigned flags) { return has("driver") ? 802 : 0; }
int cuGetErrorString(int status, const char** text) {
  *text = status == 802 ? "system not yet initialized" : "uncorrectable ECC error encountered";
  return 0;
}
int cuDeviceGetCount(int* count) { return *count = has("missing") ? 1 : 2, 0; }
int cuDeviceGet(int* device, int index) { return *device = index, 0; }
int cuDeviceGetName(char* name, int size, int device) { return strcpy(name, "stand-in"), 0; }
int cuDevicePrimaryCtxRetain(long* context, int device) { return *context = device + 1, 0; }
int cuCtxSetCurrent(long context) { return current = context - 1, 0; }
int cuCtxSynchronize(void) { return has("ecc") && current == 1 ? 214 : 0; }
int cuModuleLoadData(void** module, const void* text) { return 0; }
int cuModuleGetFunction(void** kernel, void* module, const char* name) { return 0; }
int cuMemAlloc_v2(void** address, size_t size) { return *address = malloc(size), 0; }
int cuMemcpyHtoD_v2(void* to, const void* from, size_t size) { return memcpy(to, from, size), 0; }
int cuMemcpyDtoH_v2(void* to, const void* from, size_t size) { return memcpy(to, from, size), 0; }

int cuLaunchKernel(void* kernel, int rows, int gy, int gz, int columns, int by, int bz, int shared,
                   void* stream, float*** operands, void* extra) {
  const float *restrict a = *operands[0], *restrict b = *operands[1];
  float* restrict c = *operands[2];
  for (int i = 0; i < rows; ++i)
    for (int k = 0; k < kSide; ++k)
      for (int j = 0; j < columns; ++j) c[i * kSide + j] += a[i * kSide + k] * b[k * kSide + j];
  if (has("product") && current == 1) c[12345] += 1;
  return 0;
}

const char* ncclGetErrorString(int status) { return "unhandled system error"; }
int ncclCommInitAll(void** communicators, int count, int* devices) { return has("nccl") ? 2 : 0; }
int ncclGroupStart(void) { return 0; }
int ncclAllReduce(float* from, float* to) { return reduced[joined++] = to, 0; }
int ncclGroupEnd(void) {
  for (int i = 0; i < kValues - has("sum"); ++i) reduced[0][i] = reduced[1][i] += reduced[0][i];
  return 0;
}
