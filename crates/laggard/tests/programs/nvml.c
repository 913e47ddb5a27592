/* Stands in for NVIDIA's management library, with two GPUs. The file gpu-users says who uses them,
   in lines of a GPU's number and a process id. */
#include <stdio.h>

typedef const unsigned *Device;
typedef struct { char legacy[16]; unsigned domain, bus, device, id, subsystem; char name[32]; } Pci;
typedef struct { unsigned version; unsigned long long total, reserved, free, used; } Memory;
typedef struct { unsigned gpu, memory; } Utilization;
typedef struct { unsigned pid; unsigned long long bytes; unsigned instance, compute; } Process;
enum { SUCCESS = 0, NOT_SUPPORTED = 3, INSUFFICIENT_SIZE = 7, VERSION_MISMATCH = 25 };

static const unsigned devices[] = {0, 1};

/* Leaves a trace, for the test that it is not loaded where there is no such GPU. */
int nvmlInit_v2(void) { return fclose(fopen("nvml-started", "a")); }
int nvmlShutdown(void) { return SUCCESS; }
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = 2, SUCCESS; }
int nvmlDeviceGetHandleByIndex_v2(unsigned i, Device *out) { return *out = devices + i, SUCCESS; }
int nvmlDeviceGetName(Device, char *out, unsigned n) { return snprintf(out, n, "Stand-in"), SUCCESS; }
int nvmlDeviceGetUUID(Device d, char *out, unsigned n) { return snprintf(out, n, "GPU-%u", *d), SUCCESS; }
int nvmlDeviceGetPowerUsage(Device, unsigned *milliwatts) { return *milliwatts = 250000, SUCCESS; }
int nvmlDeviceGetTemperature(Device, int, unsigned *celsius) { return *celsius = 60, SUCCESS; }
int nvmlDeviceGetClockInfo(Device, int type, unsigned *mhz) { return *mhz = 1000 + type, SUCCESS; }
int nvmlDeviceGetCurrentClocksThrottleReasons(Device, unsigned long long *) { return NOT_SUPPORTED; }

int nvmlDeviceGetPciInfo_v3(Device device, Pci *pci) {
    *pci = (Pci){.bus = 0x1a + *device};
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(Device, Memory *memory) {
    if (memory->version != (sizeof *memory | 2 << 24)) return VERSION_MISMATCH;
    *memory = (Memory){memory->version, 80ull << 30, 0, 79ull << 30, 1ull << 30};
    return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned *count, Process *out) {
    FILE *users = fopen("gpu-users", "r");
    unsigned room = *count, gpu, pid;
    for (*count = 0; users && fscanf(users, "%u %u", &gpu, &pid) == 2;)
        if (gpu == *device && (*count)++ < room) out[*count - 1] = (Process){pid, 1 << 29, -1u, -1u};
    if (users) fclose(users);
    return *count > room ? INSUFFICIENT_SIZE : SUCCESS;
}

int nvmlDeviceGetUtilizationRates(Device device, Utilization *rates) {
    unsigned count = 0;
    nvmlDeviceGetComputeRunningProcesses_v3(device, &count, NULL);
    *rates = (Utilization){count ? 90 : 0, 5};
    return SUCCESS;
}
