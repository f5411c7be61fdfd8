// A disk on which a receipt's text comes late, and on which its writer is the last to move on.
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static void pause_if_under(const char* folder, int file) {
  char link[32], path[4096] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, folder)) usleep(500000);
}

ssize_t write(int file, const void* bytes, size_t size) {
  pause_if_under("/receipts/", file);
  return syscall(SYS_write, file, bytes, size);
}

int fsync(int file) {
  pause_if_under("/results", file);
  return (int)syscall(SYS_fsync, file);
}
