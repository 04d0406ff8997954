// The native half of the GIL and finalization samples; gil.py calls it.
#include <pybind11/pybind11.h>
#include <condition_variable>
#include <future>
#include <mutex>
#include <optional>
#include <thread>
#include "sample.h"

namespace py = pybind11;
using MaybeReleased = std::optional<py::gil_scoped_release>;

// As a tensor does, it takes the GIL to drop the Python object that it owns.
struct Payload {
    OWN_FRAME ~Payload() {
        py::gil_scoped_acquire gil;
        object = py::object();
    }
    py::object object;
};

static std::mutex state_mutex;
static std::atomic<bool> go;

static void await_go() { while (!go) usleep(1000); }

OWN_FRAME void stop_worker(std::thread &worker, bool release) {
    MaybeReleased released;
    if (release) released.emplace();
    go = true;
    ready();
    worker.join();
}

// The worker's thread-local needs the GIL when the thread exits.
OWN_FRAME void join_thread_local(py::object object, bool release) {
    std::thread worker([object = std::move(object), release]() mutable {
        thread_local Payload context;
        context.object = std::move(object);
        await_go();
        if (release) slow_work();
    });
    stop_worker(worker, release);
}

// A device thread that lives on drops the last reference before it signals.
OWN_FRAME void device_loop(std::shared_ptr<Payload> task, std::function<void()> signal, bool slow) {
    await_go();
    task.reset();
    if (slow) slow_work();
    signal();
    pause();
}

OWN_FRAME void await_device(py::object object, bool by_future, bool release) {
    std::condition_variable finished;
    std::promise<void> promise;
    auto task = std::make_shared<Payload>();
    task->object = std::move(object);
    auto signal = [&] { promise.set_value(), finished.notify_all(); };
    std::thread(device_loop, std::move(task), signal, release).detach();
    MaybeReleased released;
    if (release) released.emplace();
    std::unique_lock lock(state_mutex);
    go = true;
    ready();
    by_future ? promise.get_future().wait() : finished.wait(lock);
}

OWN_FRAME void publish_state(bool slow) {
    std::lock_guard lock(state_mutex);
    go = true;
    { py::gil_scoped_acquire gil; }
    if (slow) slow_work();
}

OWN_FRAME void update_state(bool release) {
    std::thread(publish_state, release).detach();
    await_go();
    MaybeReleased released;
    if (release) released.emplace();
    ready();
    std::lock_guard lock(state_mutex);
}

OWN_FRAME void run_hook(bool release) {
    MaybeReleased released;
    if (release) released.emplace();
    PyThreadState *state = PyThreadState_New(PyInterpreterState_Main());
    ready();
    PyEval_AcquireThread(state);
    PyEval_ReleaseThread(state);
    slow_work();
}

OWN_FRAME long cached_schema(py::function load) {
    static long schema = load().cast<long>();
    return schema;
}

// Returns, unless `slow`: nobody needs the GIL, so holding it is only a hazard.
OWN_FRAME void parallel_sum(bool release, bool slow) {
    std::thread worker([slow] { slow ? slow_work() : (void)usleep(2000); });
    MaybeReleased released;
    if (release) released.emplace();
    worker.join();
}

OWN_FRAME void await_result(bool by_future) {
    std::promise<void> promise;
    auto result = promise.get_future();
    std::thread worker([&] { usleep(200000), promise.set_value(); });
    std::condition_variable never;
    std::unique_lock lock(state_mutex);
    by_future ? result.wait() : (void)never.wait_for(lock, std::chrono::milliseconds(40));
    py::gil_scoped_release released;
    worker.join();
}

OWN_FRAME void lock_state(bool release) {
    MaybeReleased released;
    if (release) released.emplace();
    state_mutex.lock();
}

// Destroyed by exit(), after the interpreter has freed this thread's state.
struct LateUser {
    OWN_FRAME ~LateUser() { state ? PyEval_AcquireThread(state) : (void)PyGILState_Ensure(); }
    PyThreadState *state;
};

OWN_FRAME void use_state_after_shutdown(bool kept) {
    thread_local LateUser user{kept ? PyThreadState_Get() : nullptr};
}

OWN_FRAME void run_embedded_job() {
    py::gil_scoped_acquire gil;
    PyThreadState *state = PyThreadState_Get();
    PyThreadState_Clear(state);
    PyThreadState_DeleteCurrent();  // `gil` still refers to it
}

// It comes back for the GIL in a destructor, which may not be unwound through.
OWN_FRAME void poll_in_background() {
    py::gil_scoped_release released;
    await_go();
}

OWN_FRAME void report_progress() {
    state_mutex.lock();
    await_go();
    PyGILState_Release(PyGILState_Ensure());
    state_mutex.unlock();
}

OWN_FRAME void close_reporter() {
    go = true;
    ready();
    std::lock_guard lock(state_mutex);
}

PYBIND11_MODULE(extension, module, py::mod_gil_not_used()) {
    module.def("join_thread_local", join_thread_local);
    module.def("await_device", await_device);
    module.def("update_state", update_state);
    module.def("run_hook", run_hook);
    module.def("cached_schema", cached_schema);
    module.def("parallel_sum", parallel_sum);
    module.def("await_result", await_result);
    module.def("lock_state", lock_state);
    module.def("use_state_after_shutdown", use_state_after_shutdown);
    module.def("delete_state_early", [] {
        py::gil_scoped_release released;
        std::thread(run_embedded_job).join();
    });
    module.def("poll_in_background", poll_in_background);
    module.def("wake_background", [] { go = true, usleep(500000); });
    module.def("start_reporter", [] { std::thread(report_progress).detach(), usleep(50000); });
    module.def("close_reporter", close_reporter);
}
