// A pool of two threads does the blocks while the main thread waits. That one also does the coarse grid,
// unless the program is built as HEALTHY.
#include "threads.h"
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

class Pool {
    std::mutex mutex;
    std::condition_variable has_work, is_done;
    std::function<void()> job;
    int unstarted = 0, unfinished = 0;

    void serve() {
        std::unique_lock<std::mutex> lock(mutex);
        for (;;) {
            has_work.wait(lock, [this] { return unstarted > 0; });
            unstarted--;
            lock.unlock();
            job();
            lock.lock();
            if (--unfinished == 0) is_done.notify_one();
        }
    }

  public:
    Pool() {
        for (int thread = 0; thread < 2; thread++) std::thread(&Pool::serve, this).detach();
    }

    void run(int count, std::function<void()> work) {
        std::unique_lock<std::mutex> lock(mutex);
        job = work;
        unstarted = unfinished = count;
        has_work.notify_all();
        is_done.wait(lock, [this] { return unfinished == 0; });
    }
};

FUNCTION void smooth_block() { WORK(0.5); }
FUNCTION void solve_coarse() { WORK(0.5); }

int main(int argc, char **argv) {
    Pool &pool = *new Pool;
    start(argc, argv);
#ifdef HEALTHY
    fixed = 1;
#endif
    for (int step = 0; step < 25; step++) {
        pool.run(60, smooth_block);
        if (fixed) pool.run(40, solve_coarse);
        else for (int part = 0; part < 40; part++) solve_coarse();
        sum_residual();
    }
    return MPI_Finalize();
}
