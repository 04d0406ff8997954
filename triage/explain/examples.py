"""Examples of fixes that more than one rule advises."""

from triage.explain.rule import Examples

UNLOCK_ON_EVERY_PATH: Examples = {
    "C++": """
        std::lock_guard lock(${lock:mutex});   // released by every return and exception
        if (sessions.empty()) return;
    """,
    "C": """
        pthread_mutex_lock(&${lock:mutex});
        int status = update_locked();   // every early return is inside this
        pthread_mutex_unlock(&${lock:mutex});
    """,
    "Rust": """
        let guard = ${lock:state}.lock().unwrap();
        update(&guard);
        drop(guard);   // never forgotten, leaked or stored
    """,
    "Python": """
        with ${lock:lock}:   # released by every return and exception
            update()
    """,
}

WAIT_OUTSIDE_THE_LOCK: Examples = {
    "C++": """
        { std::lock_guard lock(${lock:mutex}); update(); }
        ${call:wait_for_worker}(...);   // outside the lock
    """,
    "C": """
        pthread_mutex_unlock(&${lock:mutex});
        ${call:wait_for_worker}(...);   // outside the lock
    """,
    "Rust": """
        drop(guard);
        ${call:wait_for_worker}(...);   // outside the lock
    """,
    "Python": """
        with ${lock:lock}:
            update()
        ${call:wait_for_worker}(...)   # outside the lock
    """,
}

CALL_OUTSIDE_THE_LOCK: Examples = {
    language: example.replace("wait_for_worker", "notify")
    for language, example in WAIT_OUTSIDE_THE_LOCK.items()
}

RELEASE_THE_GIL: Examples = {
    "C++": """
        {
            py::gil_scoped_release release;
            wait_for_worker();
        }
    """,
    "C": """
        Py_BEGIN_ALLOW_THREADS
        wait_for_worker();
        Py_END_ALLOW_THREADS
    """,
    "Rust": """
        py.detach(|| wait_for_worker());   // `allow_threads` before PyO3 0.26
    """,
}

SPAWN_INSTEAD_OF_FORK: Examples = {
    "C": """
        posix_spawn(&pid, path, NULL, NULL, worker_arguments, environ);   // in place of fork
    """,
    "Python": """
        multiprocessing.set_start_method("spawn")   # in place of fork
    """,
    "Rust": """
        Command::new(env::current_exe()?).arg("worker").spawn()?;   // in place of fork
    """,
}
CLOSE_OURS: Examples = {
    "Python": """
        child.start()
        theirs.close()   # our copy of the child's end; recv then raises EOFError if it dies
    """,
}
READ_BOTH: Examples = {
    "Python": """
        out, err = child.communicate()   # reads both pipes, then waits
    """,
    "C": """
        while (read(from_child, buffer, sizeof buffer) > 0) keep(buffer);   // to its end
        waitpid(child, &status, 0);
    """,
    "C++": """
        while (read(from_child, buffer, sizeof buffer) > 0) keep(buffer);   // to its end
        waitpid(child, &status, 0);
    """,
    "Rust": """
        let output = child.wait_with_output()?;   // reads both pipes, then waits
    """,
}
