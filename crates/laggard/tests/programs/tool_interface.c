/* Uses all of MPI_T on Laggard's variables, and checks that the library's own are as they were. */
#include "common.h"
#include "pvars.h"

struct variable {
    char name[256];
    int verbosity, class, bind, readonly, continuous, atomic;
    MPI_Datatype type;
};

static int describe(int index, struct variable *v) {
    int length = sizeof v->name, text_length = 0;
    MPI_T_enum names;
    return MPI_T_pvar_get_info(index, v->name, &length, &v->verbosity, &v->class, &v->type, &names, NULL,
                               &text_length, &v->bind, &v->readonly, &v->continuous, &v->atomic);
}

/* Every index leads to a name and back, and every category's members are what it says. */
static void check_indices(int first) {
    int count, categories, own_category, found, listed = 0;
    struct variable v;
    CHECK(!MPI_T_pvar_get_num(&count) && describe(count, &v) == MPI_T_ERR_INVALID_INDEX && describe(-1, &v));
    for (int i = 0; i < count; i++) {
        if (describe(i, &v)) continue;
        CHECK(!MPI_T_pvar_get_index(v.name, v.class, &found) && found == i);
        CHECK(!strncmp(v.name, "laggard_", 8) == (i >= first && i < first + 11));
    }
    CHECK(!MPI_T_category_get_num(&categories) && !MPI_T_category_get_index("laggard", &own_category));
    for (int i = 0; i < categories; i++) {
        char name[256];
        int length = sizeof name, none = 0, controls, members, children, indices[256];
        if (MPI_T_category_get_info(i, name, &length, NULL, &none, &controls, &members, &children)) continue;
        CHECK(!strcmp(name, "laggard") == (i == own_category) && members < 256);
        indices[members] = -7;
        CHECK(!MPI_T_category_get_pvars(i, members + 1, indices) && indices[members] == -7);
        for (int j = 0; j < members; j++)
            CHECK((indices[j] >= first && indices[j] < first + 11) == (i == own_category));
        listed += i == own_category ? members : 0;
    }
    CHECK(listed == 11);
}

int main(int argc, char **argv) {
    int count, first, provided, length = 0, is_early = argc > 1 && !strcmp(argv[1], "early");
    if (!is_early) start();
    int before_init = MPI_T_pvar_get_num(&count);
    CHECK(!MPI_T_init_thread(MPI_THREAD_SINGLE, &provided) && !MPI_T_pvar_get_num(&count));
    if (MPI_T_pvar_get_index("laggard_mem_allocated", MPI_T_PVAR_CLASS_LEVEL, &first)) {
        puts("not offered");
        return MPI_T_finalize(), MPI_Finalize();
    }
    CHECK(before_init == MPI_T_ERR_NOT_INITIALIZED && first + 11 == count);
    if (is_early) start();
    check_indices(first);

    struct variable v;
    CHECK(!describe(first + 1, &v) && !strcmp(v.name, "laggard_mem_allocated_peak"));
    CHECK(v.class == MPI_T_PVAR_CLASS_HIGHWATERMARK && v.type == MPI_UNSIGNED_LONG_LONG);
    CHECK(v.bind == MPI_T_BIND_NO_OBJECT && v.verbosity == MPI_T_VERBOSITY_USER_BASIC && v.continuous && v.readonly);
    CHECK(MPI_T_pvar_get_index(v.name, MPI_T_PVAR_CLASS_LEVEL, &count) == MPI_T_ERR_INVALID_NAME);
    CHECK(!MPI_T_pvar_get_info(first, NULL, &length, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0) && length == 22);
    length = 4;
    CHECK(!MPI_T_pvar_get_info(first, v.name, &length, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0) && !strcmp(v.name, "lag"));

    MPI_T_pvar_handle level = open_variable("laggard_mem_allocated", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle peak = open_variable("laggard_mem_allocated_peak", MPI_T_PVAR_CLASS_HIGHWATERMARK);
    long long before = read_variable(level), value;
    static MPI_Datatype types[5000];
    for (int i = 0; i < 5000; i++) MPI_Type_vector(i + 2, 1, 2, MPI_INT, &types[i]), MPI_Type_commit(&types[i]);
    long long during = read_variable(level);
    for (int i = 0; i < 5000; i++) MPI_Type_free(&types[i]);
    CHECK(before > 0 && during > before + 500000 && read_variable(level) < during && read_variable(peak) >= during);

    CHECK(MPI_T_pvar_start(session, level) == MPI_T_ERR_PVAR_NO_STARTSTOP);
    CHECK(MPI_T_pvar_reset(session, peak) == MPI_T_ERR_PVAR_NO_WRITE);
#ifndef MPI_ABI_VERSION /* MPICH 5.0 crashes on this in the standard ABI, also without Laggard. */
    CHECK(!MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
#endif
    CHECK(MPI_T_pvar_read(MPI_T_PVAR_SESSION_NULL, level, &value) == MPI_T_ERR_INVALID_SESSION);
    CHECK(!MPI_T_pvar_handle_free(session, &level) && level == MPI_T_PVAR_HANDLE_NULL);
    printf("peak %lld\n", read_variable(peak));
    CHECK(!MPI_T_pvar_session_free(&session) && !MPI_T_finalize() && !MPI_T_finalize());
    return MPI_Finalize();
}
