/* A stand-in for MPI of no known family, as serial builds have, and with PROGRAM a user of it. */
int MPI_Init(int *, char ***), MPI_Barrier(int), MPI_Finalize(void);

#ifdef PROGRAM
int main(void) { return MPI_Init(0, 0) + MPI_Barrier(41) + MPI_Finalize(); }
#else
int MPI_Init(int *count, char ***arguments) { return count || arguments; }
int MPI_Barrier(int comm) { return comm + 1; }
int MPI_Finalize(void) { return 0; }
#endif
