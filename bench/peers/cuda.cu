// CUDA's own ways to run the GPU cases' stencil: `cuda MODE WIDTH ROWS STEPS...`. For each length of body it prints the sum
// of the last row, and then the nanoseconds of each run, from its first call to the end of its wait.
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string>
#include <vector>

#define CHECK(call) \
  if (cudaError_t error = (call)) std::fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(error)), std::exit(1)

// A block of one thread for each cell of a row, from `first` on.
__global__ void cells(const uint32_t* above, uint32_t* row, int first, int width, int steps) {
  int column = first + blockIdx.x;
  uint32_t value = 1 + above[column] + (column > 0 ? above[column - 1] : 0) + (column + 1 < width ? above[column + 1] : 0);
  for (int step = 0; step < steps; ++step) value = (value ^ value >> 15) * 0x9E3779B1u;
  row[column] = value;
}

struct Stencil {
  uint32_t* grid;
  int width, rows, steps;

  void launch_rows(cudaStream_t stream) const {
    for (int row = 0; row < rows; ++row)
      cells<<<width, 1, 0, stream>>>(grid + row * width, grid + (row + 1) * width, 0, width, steps);
  }

  cudaGraph_t graph_of_rows(cudaStream_t stream) const {
    cudaGraph_t graph;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch_rows(stream);
    CHECK(cudaStreamEndCapture(stream, &graph));
    return graph;
  }

  cudaGraph_t graph_of_tasks() {
    cudaGraph_t graph;
    CHECK(cudaGraphCreate(&graph, 0));
    std::vector<cudaGraphNode_t> nodes(rows * width);
    for (int task = 0; task < rows * width; ++task) {
      int row = task / width, column = task % width, left = column - (column > 0), end = column + 1 + (column + 1 < width);
      uint32_t *above = grid + row * width, *own = above + width;
      void* arguments[] = {&above, &own, &column, &width, &steps};
      cudaKernelNodeParams node{(void*)cells, dim3(1), dim3(1), 0, arguments, nullptr};
      CHECK(cudaGraphAddKernelNode(&nodes[task], graph, row ? &nodes[(row - 1) * width + left] : nullptr, row ? end - left : 0, &node));
    }
    return graph;
  }
};

int main(int count, char** words) {
  using Clock = std::chrono::steady_clock;
  std::string mode = words[1];
  Stencil stencil{nullptr, std::atoi(words[2]), std::atoi(words[3]), 0};
  std::vector<uint32_t> grid((stencil.rows + 1) * stencil.width);
  size_t bytes = sizeof(uint32_t) * grid.size();
  cudaStream_t stream;
  CHECK(cudaSetDeviceFlags(cudaDeviceScheduleSpin));
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  CHECK(cudaMalloc(&stencil.grid, bytes));
  for (int word = 4; word < count; ++word) {
    stencil.steps = std::atoi(words[word]);
    std::fill(grid.begin(), grid.end(), 0);
    std::iota(grid.begin(), grid.begin() + stencil.width, 0);
    CHECK(cudaMemcpy(stencil.grid, grid.data(), bytes, cudaMemcpyHostToDevice));
    CHECK(cudaDeviceSynchronize());
    cudaGraphExec_t graph = nullptr;
    if (mode != "cuda-stream")
      CHECK(cudaGraphInstantiate(&graph, mode == "cuda-graph" ? stencil.graph_of_rows(stream) : stencil.graph_of_tasks(), 0));
    std::vector<long> times;
    for (long total = 0; times.size() < 5 || total < 40'000'000; total += times.back()) {
      auto start = Clock::now();
      if (graph) {
        CHECK(cudaGraphLaunch(graph, stream));
      } else {
        stencil.launch_rows(stream);
      }
      CHECK(cudaStreamSynchronize(stream));
      times.push_back(std::chrono::nanoseconds(Clock::now() - start).count());
    }
    CHECK(cudaMemcpy(grid.data(), stencil.grid, bytes, cudaMemcpyDeviceToHost));
    std::printf("%u", std::accumulate(grid.end() - stencil.width, grid.end(), 0u));
    for (long time : times) std::printf(" %ld", time);
    std::printf("\n");
  }
}
