// Pool.drain_all joins, with the GIL held, a thread that calls into Python.
use pyo3::prelude::*;

#[pyclass]
struct Pool {}

#[pymethods]
impl Pool {
    #[new]
    fn new() -> Self {
        Pool {}
    }

    fn drain_all(&self, callback: PyObject) {
        let worker = std::thread::spawn(move || Python::with_gil(|py| callback.call0(py).is_ok()));
        worker.join().unwrap();
    }
}

#[pymodule]
fn by_pyo3(_: Python, module: &PyModule) -> PyResult<()> {
    module.add_class::<Pool>()
}
