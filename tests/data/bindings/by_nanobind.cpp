// Pool.drain_all joins, with the GIL held, a thread that calls into Python.
#include <nanobind/nanobind.h>
#include <thread>

namespace nb = nanobind;

struct Pool {};

NB_MODULE(by_nanobind, module) {
    nb::class_<Pool>(module, "Pool").def(nb::init<>()).def("drain_all", [](Pool &, nb::handle callback) {
        std::thread worker([callback] {
            nb::gil_scoped_acquire gil;
            callback();
        });
        worker.join();
    });
}
