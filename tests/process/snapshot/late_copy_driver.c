// A GPU that holds every address. A copy happens only when it is waited for, and late.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kMemoryTypeAttribute = 2, kDeviceMemory = 2 };
static struct {
  void* to;
  const void* from;
  size_t size;
} queue[1024];
static int queued;

int cuInit(unsigned flags) { return 0; }
int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDeviceGet(int* device, int index) { return *device = index, 0; }
int cuDevicePrimaryCtxRetain(long* context, int device) { return *context = 1, 0; }
int cuCtxSetCurrent(long context) { return 0; }
int cuCtxSynchronize(void) { return 0; }
int cuPointerGetAttribute(int* value, int attribute, const void* address) {
  return *value = attribute == kMemoryTypeAttribute ? kDeviceMemory : 0, 0;
}
int cuMemHostAlloc(void** address, size_t size) { return *address = malloc(size), 0; }
int cuMemFreeHost(void* address) { return free(address), 0; }
int cuMemHostRegister_v2(void* address, size_t size, unsigned flags) { return 0; }
int cuMemHostUnregister(void* address) { return 0; }
int cuStreamCreate(long* stream, unsigned flags) { return *stream = 1, 0; }
int cuStreamDestroy_v2(long stream) { return 0; }

int cuMemcpyAsync(void* to, const void* from, size_t size, long stream) {
  queue[queued].to = to;
  queue[queued].from = from;
  queue[queued++].size = size;
  return 0;
}

int cuStreamSynchronize(long stream) {
  usleep(20000);
  for (int i = 0; i < queued; ++i) memcpy(queue[i].to, queue[i].from, queue[i].size);
  return queued = 0;
}
