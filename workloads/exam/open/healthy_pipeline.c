/* Two stages of equal length that overlap. */
#include "exam.h"

FUNCTION void produce(void) { WORK(6); }
FUNCTION void consume(void) { WORK(6); }

int main(int argc, char **argv) {
    start(argc, argv);
    for (int item = 0; item < 200; item++) {
        if (rank == 0) {
            produce();
            send_to(1, item);
        } else {
            receive_from(0);
            consume();
        }
    }
    return MPI_Finalize();
}
