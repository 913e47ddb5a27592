/* Writes the OTF2 trace of two ranks that exchange messages all the time but seldom wait.
 * usage: rare_waits DIRECTORY STEPS
 * build: cc -O2 rare_waits.c -lopen-trace-format2    (Debian: libopen-trace-format2-dev)
 * Each message arrives while its receiver computes. Only in one step of 100,000 does a rank run
 * `checkpoint` and keep the other waiting, so the intervals between waits are very long.
 * A step is 8 events a rank. */
#include <otf2/otf2.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAIN, COMPUTE, CHECKPOINT, SEND, RECV, REGIONS, BLANK = REGIONS, NAMES };
enum { CALL_NS = 300, COMPUTE_NS = 20000, CHECKPOINT_NS = 500000000, PERIOD = 100000 };
static const char *names[NAMES] = {"main", "compute", "checkpoint", "MPI_Send", "MPI_Recv", ""};

static uint64_t write_events(OTF2_EvtWriter *out, uint32_t rank, long steps) {
    uint64_t now = 0;
    OTF2_EvtWriter_Enter(out, NULL, now++, MAIN);
    for (long step = 1; step <= steps; step++) {
        uint64_t pause = step % PERIOD == 0 ? CHECKPOINT_NS : 0;
        if (pause && step / PERIOD % 2 == rank) {
            OTF2_EvtWriter_Enter(out, NULL, now, CHECKPOINT);
            OTF2_EvtWriter_Leave(out, NULL, now += pause, CHECKPOINT);
            pause = 0;
        }
        OTF2_EvtWriter_Enter(out, NULL, now, SEND);
        OTF2_EvtWriter_MpiSend(out, NULL, now + 1, !rank, 0, 0, 8);
        OTF2_EvtWriter_Leave(out, NULL, now += CALL_NS, SEND);
        OTF2_EvtWriter_Enter(out, NULL, now, COMPUTE);
        OTF2_EvtWriter_Leave(out, NULL, now += COMPUTE_NS, COMPUTE);
        OTF2_EvtWriter_Enter(out, NULL, now, RECV);
        now += pause + CALL_NS;
        OTF2_EvtWriter_MpiRecv(out, NULL, now - 1, !rank, 0, 0, 8);
        OTF2_EvtWriter_Leave(out, NULL, now, RECV);
    }
    OTF2_EvtWriter_Leave(out, NULL, now, MAIN);
    return now;
}

static void write_definitions(OTF2_GlobalDefWriter *out, const uint64_t *events, uint64_t end) {
    OTF2_GlobalDefWriter_WriteClockProperties(out, 1000000000, 0, end, OTF2_UNDEFINED_TIMESTAMP);
    for (uint32_t id = 0; id < NAMES; id++) OTF2_GlobalDefWriter_WriteString(out, id, names[id]);
    for (uint32_t id = 0; id < REGIONS; id++) {
        OTF2_Paradigm paradigm = id >= SEND ? OTF2_PARADIGM_MPI : OTF2_PARADIGM_COMPILER;
        OTF2_GlobalDefWriter_WriteRegion(out, id, id, id, BLANK, OTF2_REGION_ROLE_FUNCTION, paradigm, 0, BLANK, 0, 0);
    }
    OTF2_GlobalDefWriter_WriteSystemTreeNode(out, 0, BLANK, BLANK, OTF2_UNDEFINED_SYSTEM_TREE_NODE);
    const uint64_t ranks[2] = {0, 1};
    for (uint32_t rank = 0; rank < 2; rank++) {
        OTF2_GlobalDefWriter_WriteLocationGroup(out, rank, BLANK, OTF2_LOCATION_GROUP_TYPE_PROCESS, 0,
                                                OTF2_UNDEFINED_LOCATION_GROUP);
        OTF2_GlobalDefWriter_WriteLocation(out, rank, BLANK, OTF2_LOCATION_TYPE_CPU_THREAD, events[rank], rank);
    }
    OTF2_GlobalDefWriter_WriteGroup(out, 0, BLANK, OTF2_GROUP_TYPE_COMM_LOCATIONS, OTF2_PARADIGM_MPI, 0, 2, ranks);
    OTF2_GlobalDefWriter_WriteGroup(out, 1, BLANK, OTF2_GROUP_TYPE_COMM_GROUP, OTF2_PARADIGM_MPI, 0, 2, ranks);
    OTF2_GlobalDefWriter_WriteComm(out, 0, BLANK, 1, OTF2_UNDEFINED_COMM, 0);
}

static OTF2_FlushType flush(void *user, OTF2_FileType type, OTF2_LocationRef where, void *caller, bool last) {
    (void)user, (void)type, (void)where, (void)caller, (void)last;
    return OTF2_FLUSH;
}

int main(int argc, char **argv) {
    if (argc != 3) return fprintf(stderr, "usage: rare_waits DIRECTORY STEPS\n"), 2;
    OTF2_Archive *archive = OTF2_Archive_Open(argv[1], "traces", OTF2_FILEMODE_WRITE, 1 << 18, 1 << 18,
                                              OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
    const OTF2_FlushCallbacks callbacks = {flush, NULL};
    OTF2_Archive_SetFlushCallbacks(archive, &callbacks, NULL);
    if (OTF2_Archive_SetSerialCollectiveCallbacks(archive) != OTF2_SUCCESS) return 1;
    OTF2_Archive_OpenEvtFiles(archive), OTF2_Archive_OpenDefFiles(archive);
    uint64_t events[2], end = 0;
    for (uint32_t rank = 0; rank < 2; rank++) {
        OTF2_EvtWriter *out = OTF2_Archive_GetEvtWriter(archive, rank);
        end = write_events(out, rank, atol(argv[2]));
        OTF2_EvtWriter_GetNumberOfEvents(out, &events[rank]);
        OTF2_Archive_CloseEvtWriter(archive, out);
        OTF2_Archive_CloseDefWriter(archive, OTF2_Archive_GetDefWriter(archive, rank));
    }
    OTF2_Archive_CloseEvtFiles(archive), OTF2_Archive_CloseDefFiles(archive);
    write_definitions(OTF2_Archive_GetGlobalDefWriter(archive), events, end);
    printf("events %llu\n", (unsigned long long)(events[0] + events[1]));
    return OTF2_Archive_Close(archive) != OTF2_SUCCESS;
}
