/* Rank 1 leaves the others in MPI_Allreduce: for a `barrier`, for a `lock`, or, if healthy, to work. */
#include <mpi.h>
#include "sample.h"

static pthread_mutex_t output_mutex = PTHREAD_MUTEX_INITIALIZER;

OWN_FRAME void write_output(const char *how) {
    if (healthy) slow_work();
    if (!strcmp(how, "barrier")) MPI_Barrier(MPI_COMM_WORLD);
    pthread_mutex_lock(&output_mutex);
    pthread_mutex_lock(&output_mutex);
}

OWN_FRAME int sum_residuals(int mine) {
    int total;
    MPI_Allreduce(&mine, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return total;
}

int main(int argc, char **argv) {
    int rank;
    parse(argc, argv);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) ready(), write_output(argv[1]);
    sum_residuals(rank);
    return MPI_Finalize();
}
