// What a C++ peer and the driver share. src/contenders/native.rs declares the same structs.
#pragma once

#include <malloc.h>

#include <climits>
#include <cstddef>
#include <cstdint>
#include <span>

// The tiles that a task of a factorisation uses. src/workload/cholesky.rs declares the same struct.
struct Uses {
  uint32_t written;
  uint32_t reads;
  uint32_t read_tiles[2];

  std::span<const uint32_t> read() const { return {read_tiles, reads}; }
};

// Tasks numbered in a topological order. It outlives every graph built from it.
struct Job {
  uint32_t tasks;
  const uint32_t* offsets;
  const uint32_t* edges;
  const Uses* tiles;  // For each task, or null. They imply the same edges.
  void (*body)(const void* workload, uint32_t task);
  const void* workload;

  std::span<const uint32_t> predecessors(uint32_t task) const {
    return {edges + offsets[task], edges + offsets[task + 1]};
  }
  void run(uint32_t task) const noexcept { body(workload, task); }
};

struct Scheduler {
  void* pool;
  void* (*build)(void* pool, const Job* job);
  void (*run)(void* graph);
  void (*free)(void* graph);
};

// Stops glibc from giving a freed graph back to the kernel, so that the next one takes no page faults.
inline void keep_freed_memory() {
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TOP_PAD, 64 << 20);  // Also keeps the heaps of other threads.
}

// The driver's measurement, to be called once the pool has started.
struct Session {
  void (*measure)(void* context, const Scheduler* scheduler);
  void* context;

  // Graph needs a constructor from (Pool&, const Job&) and run().
  template <class Graph, class Pool>
  void measure_with(Pool& pool) const {
    const Scheduler scheduler{
        &pool,
        [](void* pool, const Job* job) -> void* { return new Graph(*static_cast<Pool*>(pool), *job); },
        [](void* graph) { static_cast<Graph*>(graph)->run(); },
        [](void* graph) { delete static_cast<Graph*>(graph); },
    };
    keep_freed_memory();
    measure(context, &scheduler);
  }
};

// Defines a contender's entry point, which starts `threads` workers and calls `session`.
// It returns without that call if it cannot have so many.
#define CONTENDER(name) extern "C" [[gnu::visibility("default")]] void name(size_t threads, const Session* session)
