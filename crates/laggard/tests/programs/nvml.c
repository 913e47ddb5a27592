/* Stands in for NVIDIA's management library, with two GPUs. The file gpu-users says who uses them,
   in lines of a GPU's number and a process id. The variable NVML_MODE chooses the kind of node:
   "task" shows each rank only the GPU with its own number, "mps" lists only a server as a plain
   user, and "mig" makes the two GPUs instances on one card. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef const unsigned *Device;
typedef struct { char legacy[16]; unsigned domain, bus, device, id, subsystem; char name[32]; } Pci;
typedef struct { unsigned version; unsigned long long total, reserved, free, used; } Memory;
typedef struct { unsigned gpu, memory; } Utilization;
typedef struct { unsigned pid; unsigned long long bytes; unsigned instance, compute; } Process;
enum { SUCCESS = 0, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, VERSION_MISMATCH = 25 };

enum { MIG_CARD = 2, MPS_SERVER = 1 };

static const unsigned devices[] = {0, 1, MIG_CARD};

static int is_mode(const char *name) {
    const char *mode = getenv("NVML_MODE");
    return mode && !strcmp(mode, name);
}

/* Leaves a trace, for the test that it is not loaded where there is no such GPU. */
int nvmlInit_v2(void) { return fclose(fopen("nvml-started", "a")); }
int nvmlShutdown(void) { return SUCCESS; }
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = is_mode("task") || is_mode("mig") ? 1 : 2, SUCCESS; }
int nvmlDeviceGetMaxMigDeviceCount(Device, unsigned *count) { return *count = is_mode("mig") ? 7 : 0, SUCCESS; }
int nvmlDeviceGetName(Device, char *out, unsigned n) { return snprintf(out, n, "Stand-in"), SUCCESS; }
int nvmlDeviceGetUUID(Device d, char *out, unsigned n) { return snprintf(out, n, "%s-%u", is_mode("mig") ? "MIG" : "GPU", *d), SUCCESS; }
int nvmlDeviceGetPowerUsage(Device, unsigned *milliwatts) { return *milliwatts = 250000, SUCCESS; }
int nvmlDeviceGetTemperature(Device, int, unsigned *celsius) { return *celsius = 60, SUCCESS; }
int nvmlDeviceGetClockInfo(Device, int type, unsigned *mhz) { return *mhz = 1000 + type, SUCCESS; }
int nvmlDeviceGetCurrentClocksThrottleReasons(Device, unsigned long long *) { return NOT_SUPPORTED; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device *out) {
    const char *rank = getenv("PMI_RANK");
    if (is_mode("task") && rank) index = atoi(rank);
    *out = devices + (is_mode("mig") ? MIG_CARD : index);
    return SUCCESS;
}

int nvmlDeviceGetMigDeviceHandleByIndex(Device, unsigned index, Device *out) {
    if (index >= 2) return NOT_FOUND;
    *out = devices + index;
    return SUCCESS;
}

int nvmlDeviceGetPciInfo_v3(Device device, Pci *pci) {
    *pci = (Pci){.bus = 0x1a + *device};
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(Device, Memory *memory) {
    if (memory->version != (sizeof *memory | 2 << 24)) return VERSION_MISMATCH;
    *memory = (Memory){memory->version, 80ull << 30, 0, 79ull << 30, 1ull << 30};
    return SUCCESS;
}

static int list_users(Device device, unsigned *count, Process *out) {
    FILE *users = fopen("gpu-users", "r");
    unsigned room = *count, gpu, pid;
    for (*count = 0; users && fscanf(users, "%u %u", &gpu, &pid) == 2;)
        if (gpu == *device && (*count)++ < room) out[*count - 1] = (Process){pid, 1 << 29, -1u, -1u};
    if (users) fclose(users);
    return *count > room ? INSUFFICIENT_SIZE : SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned *count, Process *out) {
    if (*device == MIG_CARD) return NO_PERMISSION;
    int result = list_users(device, count, out);
    for (unsigned i = 0; is_mode("mps") && result == SUCCESS && i < *count; i++) out[i].pid = MPS_SERVER;
    return result;
}

int nvmlDeviceGetMPSComputeRunningProcesses_v3(Device device, unsigned *count, Process *out) {
    return is_mode("mps") ? list_users(device, count, out) : (*count = 0, SUCCESS);
}

int nvmlDeviceGetUtilizationRates(Device device, Utilization *rates) {
    if (is_mode("mig")) return NOT_SUPPORTED;
    unsigned count = 0;
    list_users(device, &count, NULL);
    *rates = (Utilization){count ? 90 : 0, 5};
    return SUCCESS;
}
