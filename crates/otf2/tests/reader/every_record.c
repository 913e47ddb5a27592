/* Writes an archive with every kind of event, in many chunks, with numbers of every width, and with
 * mapping tables, clock offsets and attribute lists. The events make no sense as a program.
 * usage: every_record DIRECTORY ROUNDS */
#include <otf2/otf2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LOCATIONS = 3, CHUNK = 256 << 10, IDS = 40, ARGUMENTS = 300, ATTRIBUTE_TYPES = 25 };
static const uint64_t START = 4000000000000000;

static uint64_t next(void) {
    static uint64_t state = 88172645463325252;
    state ^= state << 13, state ^= state >> 7, state ^= state << 17;
    return state;
}
static uint64_t u64(void) { return next() >> (next() % 64); }
static uint32_t u32(void) { return (uint32_t)next() >> (next() % 32); }
static uint32_t id(void) { return next() % 16 ? next() % IDS : OTF2_UNDEFINED_UINT32; }
static uint8_t below(int limit) { return next() % limit; }

static void check(OTF2_ErrorCode code) {
    if (code != OTF2_SUCCESS) fprintf(stderr, "%s\n", OTF2_Error_GetDescription(code)), exit(1);
}

/* Every tenth event has attributes, one of each type from the first up to some last. */
static OTF2_AttributeList *attributes(OTF2_AttributeList *list) {
    for (int type = below(10) ? 0 : 1 + below(ATTRIBUTE_TYPES); type > 0; type--) {
        OTF2_AttributeValue value = {.uint64 = type >= OTF2_TYPE_STRING ? next() % IDS : next()};
        if (type == OTF2_TYPE_FLOAT) value.float32 = below(200) / 4.0f - 20;
        if (type == OTF2_TYPE_DOUBLE) value.float64 = below(200) / 8.0 - 20;
        check(OTF2_AttributeList_AddAttribute(list, type, type, value));
    }
    return list;
}

/* A third of the events share the timestamp of the one before. */
#define EVENT(kind, ...) \
    check(OTF2_EvtWriter_##kind(w, attributes(list), time += below(3) ? next() % 100000 : 0, ##__VA_ARGS__))

static uint64_t write_round(OTF2_EvtWriter *w, OTF2_AttributeList *list, uint64_t time) {
    static const OTF2_StringRef arguments[ARGUMENTS];
    const OTF2_Type type = OTF2_TYPE_UINT64;
    const OTF2_MetricValue value = {.unsigned_int = u64()};
    const uint64_t stop = time + 200000;
    EVENT(BufferFlush, stop), EVENT(MeasurementOnOff, 1 + below(2));
    EVENT(Enter, id()), EVENT(Leave, id());
    EVENT(MpiSend, u32(), id(), u32(), u64()), EVENT(MpiIsend, u32(), id(), u32(), u64(), u64());
    EVENT(MpiIsendComplete, u64()), EVENT(MpiIrecvRequest, u64());
    EVENT(MpiRecv, u32(), id(), u32(), u64()), EVENT(MpiIrecv, u32(), id(), u32(), u64(), u64());
    EVENT(MpiRequestTest, u64()), EVENT(MpiRequestCancelled, u64());
    EVENT(MpiCollectiveBegin), EVENT(MpiCollectiveEnd, below(23), id(), id(), u64(), u64());
    EVENT(OmpFork, u32()), EVENT(OmpJoin);
    EVENT(OmpAcquireLock, u32(), u32()), EVENT(OmpReleaseLock, u32(), u32());
    EVENT(OmpTaskCreate, u64()), EVENT(OmpTaskSwitch, u64()), EVENT(OmpTaskComplete, u64());
    EVENT(Metric, id(), 1, &type, &value), EVENT(ParameterString, id(), id());
    EVENT(ParameterInt, id(), -u64()), EVENT(ParameterUnsignedInt, id(), u64());
    EVENT(RmaWinCreate, id()), EVENT(RmaWinDestroy, id()), EVENT(RmaCollectiveBegin);
    EVENT(RmaCollectiveEnd, below(23), below(4), id(), id(), u64(), u64());
    EVENT(RmaGroupSync, below(4), id(), id());
    EVENT(RmaRequestLock, id(), u32(), u64(), 0), EVENT(RmaAcquireLock, id(), u32(), u64(), 1);
    EVENT(RmaTryLock, id(), u32(), u64(), 0), EVENT(RmaReleaseLock, id(), u32(), u64());
    EVENT(RmaSync, id(), u32(), 1), EVENT(RmaWaitChange, id());
    EVENT(RmaPut, id(), u32(), u64(), u64()), EVENT(RmaGet, id(), u32(), u64(), u64());
    EVENT(RmaAtomic, id(), u32(), below(2), u64(), u64(), u64());
    EVENT(RmaOpCompleteBlocking, id(), u64()), EVENT(RmaOpCompleteNonBlocking, id(), u64());
    EVENT(RmaOpTest, id(), u64()), EVENT(RmaOpCompleteRemote, id(), u64());
    EVENT(ThreadFork, OTF2_PARADIGM_OPENMP, u32()), EVENT(ThreadJoin, OTF2_PARADIGM_OPENMP);
    EVENT(ThreadTeamBegin, id()), EVENT(ThreadTeamEnd, id());
    EVENT(ThreadAcquireLock, 3, u32(), u32()), EVENT(ThreadReleaseLock, 3, u32(), u32());
    EVENT(ThreadTaskCreate, id(), u32(), u32()), EVENT(ThreadTaskSwitch, id(), u32(), u32());
    EVENT(ThreadTaskComplete, id(), u32(), u32());
    EVENT(ThreadCreate, id(), u64()), EVENT(ThreadBegin, id(), u64());
    EVENT(ThreadWait, id(), u64()), EVENT(ThreadEnd, id(), u64());
    EVENT(CallingContextEnter, id(), 0), EVENT(CallingContextLeave, id());
    EVENT(CallingContextSample, id(), 0, id());
    EVENT(IoCreateHandle, id(), 0, 0, 0), EVENT(IoDestroyHandle, id());
    EVENT(IoDuplicateHandle, id(), id(), 0), EVENT(IoSeek, id(), u64(), 0, u64());
    EVENT(IoChangeStatusFlags, id(), 0), EVENT(IoDeleteFile, 0, id());
    EVENT(IoOperationBegin, id(), below(2), below(4), u64(), u64());
    EVENT(IoOperationTest, id(), u64()), EVENT(IoOperationIssued, id(), u64());
    EVENT(IoOperationComplete, id(), u64(), u64()), EVENT(IoOperationCancelled, id(), u64());
    EVENT(IoAcquireLock, id(), 0), EVENT(IoReleaseLock, id(), 0), EVENT(IoTryLock, id(), 0);
    EVENT(ProgramBegin, id(), below(8) ? 0 : ARGUMENTS, arguments), EVENT(ProgramEnd, 3);
    EVENT(NonBlockingCollectiveRequest, u64());
    EVENT(NonBlockingCollectiveComplete, below(17), id(), id(), u64(), u64(), u64());
    EVENT(CommCreate, id()), EVENT(CommDestroy, id());
    return time;
}

/* Location 0 has none. Location 1 has dense tables and location 2 sparse ones, and the clocks of
 * both are days off and drift unevenly, with events before the first measurement and after the last. */
static void write_local_definitions(OTF2_DefWriter *w, int location, uint64_t end) {
    for (int type = 0; location > 0 && type < OTF2_MAPPING_MAX; type++) {
        OTF2_IdMap *map = OTF2_IdMap_Create(location == 1 ? OTF2_ID_MAP_DENSE : OTF2_ID_MAP_SPARSE, IDS);
        for (int i = 0; i < IDS - 5; i += location) OTF2_IdMap_AddIdPair(map, i, IDS + (type + 1) * 100 + i);
        if (location == 2) OTF2_IdMap_AddIdPair(map, OTF2_UNDEFINED_UINT32, type);
        check(OTF2_DefWriter_WriteMappingTable(w, type, map));
        OTF2_IdMap_Free(map);
    }
    for (int i = 1; location > 0 && i <= 4; i++) {
        int64_t offset = (location == 1 ? 1 : -1) * 1024452044979789 + (int64_t)(next() % 20000);
        check(OTF2_DefWriter_WriteClockOffset(w, START + (end - START) / 5 * i, offset, 0.5));
    }
}

#define DEFINE(kind, ...) check(OTF2_GlobalDefWriter_Write##kind(w, __VA_ARGS__))

static void write_definitions(OTF2_GlobalDefWriter *w) {
    static char text[100000];
    const uint64_t members[LOCATIONS] = {0, 1, 2};
    DEFINE(ClockProperties, 2095197216, START, 123456789, OTF2_UNDEFINED_TIMESTAMP);
    for (int i = 0; i < 8; i++) DEFINE(String, i, memset(text, 'a' + i, i < 3 ? 1 : sizeof text - 1));
    DEFINE(SystemTreeNode, 0, 1, 2, OTF2_UNDEFINED_SYSTEM_TREE_NODE);
    DEFINE(LocationGroup, 0, 1, OTF2_LOCATION_GROUP_TYPE_PROCESS, 0, OTF2_UNDEFINED_LOCATION_GROUP);
    for (int i = 0; i < LOCATIONS; i++) DEFINE(Location, i, 2, OTF2_LOCATION_TYPE_CPU_THREAD, u64(), 0);
    DEFINE(Region, 0, 1, 0, 0, OTF2_REGION_ROLE_PARALLEL, OTF2_PARADIGM_OPENMP, 0, 2, 70000, 70001);
    DEFINE(Region, 1, 1, 0, 0, OTF2_REGION_ROLE_BARRIER, OTF2_PARADIGM_OPENMP, 0, 2, 5, 6);
    DEFINE(Region, 2, 1, 0, 0, OTF2_REGION_ROLE_IMPLICIT_BARRIER, OTF2_PARADIGM_OPENMP, 0, 2, 7, 8);
    DEFINE(Group, 0, 0, OTF2_GROUP_TYPE_COMM_LOCATIONS, OTF2_PARADIGM_MPI, 0, LOCATIONS, members);
    DEFINE(Group, 1, 0, OTF2_GROUP_TYPE_COMM_GROUP, OTF2_PARADIGM_MPI, 0, 1, members);
    DEFINE(Group, 2, 0, OTF2_GROUP_TYPE_COMM_GROUP, OTF2_PARADIGM_MPI, OTF2_GROUP_FLAG_GLOBAL_MEMBERS, 2, members + 1);
    DEFINE(Group, 3, 0, OTF2_GROUP_TYPE_COMM_SELF, OTF2_PARADIGM_MPI, 0, 0, members);
    DEFINE(Comm, 0, 1, 2, OTF2_UNDEFINED_COMM, 0);
    DEFINE(InterComm, 1, 0, 1, 2, 0, 0);
    DEFINE(RmaWin, 0, 2, 1, 0);
    DEFINE(IoHandle, 0, 2, OTF2_UNDEFINED_IO_FILE, 0, 0, 1, OTF2_UNDEFINED_IO_HANDLE);
    DEFINE(CallingContext, 0, 2, OTF2_UNDEFINED_SOURCE_CODE_LOCATION, OTF2_UNDEFINED_CALLING_CONTEXT);
    DEFINE(CallingContext, 1, 1, OTF2_UNDEFINED_SOURCE_CODE_LOCATION, 0);
}

static OTF2_FlushType always_flush(void *user, OTF2_FileType type, OTF2_LocationRef location, void *caller, bool last) {
    (void)user, (void)type, (void)location, (void)caller, (void)last;
    return OTF2_FLUSH;
}

int main(int argc, char **argv) {
    if (argc != 3) return fprintf(stderr, "usage: every_record DIRECTORY ROUNDS\n"), 2;
    OTF2_Archive *archive = OTF2_Archive_Open(argv[1], "every.record", OTF2_FILEMODE_WRITE, CHUNK, CHUNK,
                                              OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
    OTF2_FlushCallbacks flush = {always_flush, NULL};
    check(OTF2_Archive_SetFlushCallbacks(archive, &flush, NULL));
    check(OTF2_Archive_SetSerialCollectiveCallbacks(archive));
    check(OTF2_Archive_OpenEvtFiles(archive)), check(OTF2_Archive_OpenDefFiles(archive));
    OTF2_AttributeList *list = OTF2_AttributeList_New();
    for (int location = 0; location < LOCATIONS; location++) {
        OTF2_EvtWriter *events = OTF2_Archive_GetEvtWriter(archive, location);
        uint64_t time = START;
        for (int round = atoi(argv[2]); round > 0; round--) time = write_round(events, list, time);
        check(OTF2_Archive_CloseEvtWriter(archive, events));
        OTF2_DefWriter *local = OTF2_Archive_GetDefWriter(archive, location);
        write_local_definitions(local, location, time);
        check(OTF2_Archive_CloseDefWriter(archive, local));
    }
    check(OTF2_Archive_CloseEvtFiles(archive)), check(OTF2_Archive_CloseDefFiles(archive));
    write_definitions(OTF2_Archive_GetGlobalDefWriter(archive));
    check(OTF2_Archive_Close(archive));
}
