// StarPU on CPUs only. Tasks declare their predecessors, which is cheaper than inferring them from data handles.
#include <starpu.h>

#include <atomic>
#include <vector>

#include "peer.hpp"

namespace {

void check(int status) { STARPU_CHECK_RETURN_VALUE(status, "a call to StarPU"); }

struct Graph {
  struct Node {
    starpu_task task;
    const Job* job;
    uint32_t index;
  };

  starpu_driver& caller;
  starpu_codelet codelet;
  std::vector<Node> nodes;

  Graph(starpu_driver& caller, const Job& job) : caller(caller), nodes(job.tasks) {
    starpu_codelet_init(&codelet);
    codelet.where = STARPU_CPU;
    codelet.cpu_funcs[0] = [](void**, void* argument) {
      const Node& node = *static_cast<Node*>(argument);
      node.job->run(node.index);
    };
    std::vector<starpu_task*> predecessors;
    for (uint32_t index = 0; index < job.tasks; ++index) {
      Node& node = nodes[index];
      node.job = &job;
      node.index = index;
      // Unlike starpu_task_create, this makes a task that outlives its run and keeps its dependencies.
      starpu_task_init(&node.task);
      node.task.cl = &codelet;
      node.task.cl_arg = &node;
      predecessors.clear();
      for (uint32_t before : job.predecessors(index)) predecessors.push_back(&nodes[before].task);
      starpu_task_declare_deps_array(&node.task, predecessors.size(), predecessors.data());
    }
  }

  ~Graph() {
    for (Node& node : nodes) starpu_task_clean(&node.task);
  }

  void run() {
    for (Node& node : nodes) check(starpu_task_submit(&node.task));
    // The count is what says that StarPU has let go of the tasks, but it takes a lock that every task needs.
    for (Node& node : nodes) {
      while (std::atomic_ref(node.task.status).load() != STARPU_TASK_FINISHED) work();
    }
    while (starpu_task_nsubmitted() > 0) work();
  }

  void work() { check(starpu_driver_run_once(&caller)); }
};

}  // namespace

// The caller is one of the workers. Idle ones spin, so a further thread that submits would fight them for a CPU.
CONTENDER(starpu) {
  starpu_driver caller{};
  caller.type = STARPU_CPU_WORKER;

  starpu_conf conf;
  check(starpu_conf_init(&conf));
  conf.ncpus = threads;
  conf.ncuda = conf.nopencl = 0;
  // On two cores, one central queue beats lws on narrow graphs and equals it on wide ones. STARPU_SCHED overrides it.
  conf.sched_policy_name = "prio";
  conf.not_launched_drivers = &caller;
  conf.n_not_launched_drivers = 1;
  check(starpu_init(&conf));
  check(starpu_driver_init(&caller));
  // The most workers is fixed when StarPU is built.
  if (starpu_cpu_worker_get_count() == threads) session->measure_with<Graph>(caller);
  check(starpu_driver_deinit(&caller));
  starpu_shutdown();
}
