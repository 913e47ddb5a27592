/* Reads Laggard's performance variables as any tool would. */
static MPI_T_pvar_session session;

static inline MPI_T_pvar_handle open_variable(const char *name, int class) {
    int index, count, provided;
    MPI_T_pvar_handle handle;
    if (!session) CHECK(!MPI_T_init_thread(MPI_THREAD_SINGLE, &provided) && !MPI_T_pvar_session_create(&session));
    CHECK(!MPI_T_pvar_get_index(name, class, &index));
    CHECK(!MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count) && count == 1);
    return handle;
}

static inline long long read_variable(MPI_T_pvar_handle handle) {
    unsigned long long value;
    CHECK(!MPI_T_pvar_read(session, handle, &value));
    return value;
}
