/* Writes the OTF2 archive that standard input describes, one record a line: the name that the library
 * gives it, then its numbers. An event's first two are its location and its time.
 * usage: write_archive DIRECTORY */
#include <otf2/otf2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK = 256 << 10, MOST_NUMBERS = 1000 };
static OTF2_Archive *archive;
static char name[64];
static uint64_t n[MOST_NUMBERS];
static int count;

#define IS(kind) if (!strcmp(name, #kind)) return
#define EVENT(kind, ...) \
    IS(kind) OTF2_EvtWriter_##kind(OTF2_Archive_GetEvtWriter(archive, n[0]), NULL, n[1], ##__VA_ARGS__)
#define DEFINITION(kind, ...) \
    IS(kind) OTF2_GlobalDefWriter_Write##kind(OTF2_Archive_GetGlobalDefWriter(archive), __VA_ARGS__)

static OTF2_ErrorCode write_record(const char *text) {
    DEFINITION(ClockProperties, n[0], n[1], 0, OTF2_UNDEFINED_TIMESTAMP);
    DEFINITION(String, n[0], text + 1);
    if (count == 3) DEFINITION(LocationGroup, n[0], 0, OTF2_LOCATION_GROUP_TYPE_ACCELERATOR, n[1], n[2]);
    DEFINITION(LocationGroup, n[0], 0, OTF2_LOCATION_GROUP_TYPE_PROCESS, n[1], OTF2_UNDEFINED_LOCATION_GROUP);
    DEFINITION(Location, n[0], 0, n[1], 1, n[2]);
    DEFINITION(Region, n[0], n[0], n[0], 0, n[1], n[2], 0, 0, 0, 0);
    DEFINITION(Group, n[0], 0, n[1], n[2], n[3], count - 4, n + 4);
    DEFINITION(Comm, n[0], 0, n[1], OTF2_UNDEFINED_COMM, 0);
    DEFINITION(InterComm, n[0], 0, n[1], n[2], OTF2_UNDEFINED_COMM, 0);
    DEFINITION(RmaWin, n[0], 0, n[1], 0);
    DEFINITION(IoHandle, n[0], 0, OTF2_UNDEFINED_IO_FILE, 0, 0, n[1], OTF2_UNDEFINED_IO_HANDLE);
    DEFINITION(CallingContext, n[0], n[1], OTF2_UNDEFINED_SOURCE_CODE_LOCATION, n[2]);
    IS(ClockOffset) OTF2_DefWriter_WriteClockOffset(OTF2_Archive_GetDefWriter(archive, n[0]), n[1], n[2], 0);
    EVENT(Enter, n[2]);
    EVENT(Leave, n[2]);
    EVENT(ProgramBegin, n[2], 0, NULL);
    EVENT(MeasurementOnOff, n[2]);
    EVENT(BufferFlush, n[2]);
    EVENT(MpiSend, n[2], n[3], n[4], n[5]);
    EVENT(MpiRecv, n[2], n[3], n[4], n[5]);
    EVENT(MpiIsend, n[2], n[3], n[4], n[5], n[6]);
    EVENT(MpiIrecv, n[2], n[3], n[4], n[5], n[6]);
    EVENT(MpiIsendComplete, n[2]);
    EVENT(MpiIrecvRequest, n[2]);
    EVENT(MpiRequestCancelled, n[2]);
    EVENT(MpiCollectiveBegin);
    EVENT(MpiCollectiveEnd, n[2], n[3], n[4], n[5], n[6]);
    EVENT(NonBlockingCollectiveRequest, n[2]);
    EVENT(NonBlockingCollectiveComplete, n[2], n[3], n[4], n[5], n[6], n[7]);
    EVENT(RmaCollectiveBegin);
    EVENT(RmaCollectiveEnd, n[2], OTF2_RMA_SYNC_LEVEL_PROCESS, n[3], OTF2_UNDEFINED_UINT32, 0, 0);
    EVENT(RmaGroupSync, OTF2_RMA_SYNC_LEVEL_PROCESS, n[2], n[3]);
    EVENT(RmaPut, n[2], n[3], n[4], 0);
    EVENT(RmaGet, n[2], n[3], n[4], 0);
    EVENT(RmaOpCompleteBlocking, n[2], 0);
    EVENT(IoOperationBegin, n[2], OTF2_IO_OPERATION_MODE_WRITE, n[3], n[4], 0);
    EVENT(IoOperationComplete, n[2], n[3], 0);
    EVENT(ThreadFork, OTF2_PARADIGM_OPENMP, n[2]);
    EVENT(ThreadJoin, OTF2_PARADIGM_OPENMP);
    EVENT(ThreadTeamBegin, n[2]);
    EVENT(ThreadTeamEnd, n[2]);
    EVENT(OmpFork, n[2]);
    EVENT(OmpJoin);
    EVENT(CallingContextEnter, n[2], 1);
    EVENT(CallingContextLeave, n[2]);
    EVENT(CallingContextSample, n[2], 1, 0);
    return OTF2_ERROR_INVALID_RECORD;
}

static OTF2_FlushType always_flush(void *user, OTF2_FileType type, OTF2_LocationRef location, void *caller, bool last) {
    (void)user, (void)type, (void)location, (void)caller, (void)last;
    return OTF2_FLUSH;
}

int main(int argc, char **argv) {
    if (argc != 2) return fprintf(stderr, "usage: write_archive DIRECTORY\n"), 2;
    archive = OTF2_Archive_Open(argv[1], "traces", OTF2_FILEMODE_WRITE, CHUNK, CHUNK, OTF2_SUBSTRATE_POSIX,
                                OTF2_COMPRESSION_NONE);
    OTF2_FlushCallbacks flush = {always_flush, NULL};
    OTF2_Archive_SetFlushCallbacks(archive, &flush, NULL);
    OTF2_Archive_SetSerialCollectiveCallbacks(archive);
    OTF2_Archive_OpenEvtFiles(archive), OTF2_Archive_OpenDefFiles(archive);
    for (char line[8192]; scanf(" %63s", name) == 1 && fgets(line, sizeof line, stdin);) {
        char *rest = line, *end;
        line[strcspn(line, "\n")] = '\0';
        for (count = 0; count < MOST_NUMBERS && (n[count] = strtoull(rest, &end, 10), end != rest); count++) rest = end;
        if (write_record(rest) != OTF2_SUCCESS) return fprintf(stderr, "cannot write %s%s\n", name, line), 1;
    }
    return OTF2_Archive_Close(archive) != OTF2_SUCCESS;
}
