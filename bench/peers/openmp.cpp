// OpenMP tasks, ordered by `depend` clauses and by counters. bench/run links this to GCC's runtime and to LLVM's.
#include <omp.h>

#include <atomic>
#include <memory>
#include <vector>

#include "peer.hpp"

namespace {

struct Team {};

// OpenMP keeps no graph, so each run creates the tasks again.
template <bool BY_TILE>
struct Depend {
  const Job& job;
  // Only the addresses matter. One for each task is also enough for one for each tile.
  std::unique_ptr<char[]> tokens;

  Depend(Team&, const Job& job) : job(job), tokens(new char[job.tasks]) {}

  void run() {
    for (uint32_t task = 0; task < job.tasks; ++task) {
      if (BY_TILE && job.tiles) {
        spawn(&job, tokens.get(), task, job.tiles[task].written, job.tiles[task].read());
      } else {
        spawn(&job, tokens.get(), task, task, job.predecessors(task));
      }
    }
#pragma omp taskwait
  }

  static void spawn(const Job* job, [[maybe_unused]] char* tokens, uint32_t task, uint32_t written,
                    std::span<const uint32_t> read) {
#pragma omp task depend(iterator(size_t i = 0 : read.size()), in : tokens[read[i]]) depend(inout : tokens[written])
    job->run(task);
  }
};

// As src/contenders/rayon_counters.rs: a counter for each node, continuing inline into one ready successor.
struct Counters {
  const Job& job;
  std::vector<uint32_t> sources, offsets, successors;
  std::vector<std::atomic<uint32_t>> pending;

  Counters(Team&, const Job& job)
      : job(job), offsets(job.tasks + 1), successors(job.offsets[job.tasks]), pending(job.tasks) {
    for (uint32_t task = 0; task < job.tasks; ++task) {
      for (uint32_t before : job.predecessors(task)) ++offsets[before];
      if (job.predecessors(task).empty()) sources.push_back(task);
      refill(task);
    }
    for (uint32_t task = 1; task <= job.tasks; ++task) offsets[task] += offsets[task - 1];
    for (uint32_t task = job.tasks; task-- > 0;) {
      for (uint32_t before : job.predecessors(task)) successors[--offsets[before]] = task;
    }
  }

  void refill(uint32_t task) { pending[task].store(job.predecessors(task).size(), std::memory_order_relaxed); }

  void run() {
#pragma omp taskgroup
    for (uint32_t source : sources) spawn(source);
  }

  void spawn(uint32_t first) {
#pragma omp task
    for (uint32_t task = first, next; task != job.tasks; task = next) {
      job.run(task);
      next = job.tasks;
      for (uint32_t at = offsets[task]; at < offsets[task + 1]; ++at) {
        const uint32_t successor = successors[at];
        if (pending[successor].fetch_sub(1, std::memory_order_acq_rel) != 1) continue;
        refill(successor);
        if (next == job.tasks) {
          next = successor;
        } else {
          spawn(successor);
        }
      }
    }
  }
};

// The caller is one of the workers. The others run tasks from the barrier that ends the region.
template <class Graph>
void measure(size_t threads, const Session& session) {
  Team team;
#pragma omp parallel num_threads(threads)
#pragma omp master
  if (static_cast<size_t>(omp_get_num_threads()) == threads) session.measure_with<Graph>(team);
}

}  // namespace

// In a factorisation, GCC's runtime is faster when the clauses name tiles, and LLVM's when they name predecessors.
CONTENDER(openmp_by_tile) { measure<Depend<true>>(threads, *session); }

CONTENDER(openmp_by_task) { measure<Depend<false>>(threads, *session); }

CONTENDER(openmp_counters) { measure<Counters>(threads, *session); }
