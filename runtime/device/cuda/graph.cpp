#include "runtime/device/cuda/graph.hpp"

namespace rudajit {
namespace {

std::shared_ptr<CUgraph_st> capture(const Driver& driver, CUstream stream, const std::function<void()>& work) {
  CUgraph graph = nullptr;
  driver.begin_capture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  try {
    work();
  } catch (...) {
    if (driver.end_capture.unchecked(stream, &graph) == CUDA_SUCCESS) driver.destroy_graph.unchecked(graph);
    throw;
  }
  driver.end_capture(stream, &graph);
  return {graph, driver.destroy_graph.unchecked};
}

std::shared_ptr<CUevent_st> make_event(const Driver& driver) {
  CUevent event = nullptr;
  driver.create_event(&event, CU_EVENT_DEFAULT);
  return {event, driver.destroy_event.unchecked};
}

}  // namespace

Graph::Graph(const Driver& driver, CUstream stream, const std::function<void()>& work) : driver_(driver) {
  CUgraphExec instance = nullptr;
  driver.instantiate_graph(&instance, capture(driver, stream, work).get(), 0);
  instance_ = {instance, driver.destroy_graph_instance.unchecked};
  driver.upload_graph(instance, stream);
}

void Graph::replay(CUstream stream) const { driver_.launch_graph(instance_.get(), stream); }

// The events are nodes of the graph, so the time that the host takes to launch it is not between them.
double time_in_graph(const Driver& driver, CUstream stream, const std::function<void()>& work) {
  const auto start = make_event(driver);
  const auto end = make_event(driver);
  const Graph graph(driver, stream, [&] {
    driver.record_event(start.get(), stream, CU_EVENT_RECORD_EXTERNAL);
    work();
    driver.record_event(end.get(), stream, CU_EVENT_RECORD_EXTERNAL);
  });
  graph.replay(stream);
  driver.synchronize_stream(stream);
  float milliseconds = 0;
  driver.time_between_events(&milliseconds, start.get(), end.get());
  return milliseconds / 1e3;
}

}  // namespace rudajit
