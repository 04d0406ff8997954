/* Any bytecode may give up the GIL, though a passing run often does not. So while a native lock is
   held with the GIL, a frame hook (PEP 523) that fires once shows whether Python code runs. */

#include "python.h"

/* The main interpreter's `eval_frame`. We write it ourselves, since from 3.13 Python's own setter
   aborts on a thread that is only just taking the GIL. */
static evaluator **field;
static evaluator *unhooked; /* what it holds otherwise, which from 3.11 is null */
static evaluator *default_evaluator, evaluate_once;

void find_frame_hook(void) {
    void *main = py.PyInterpreterState_Main();
    default_evaluator = py._PyInterpreterState_GetEvalFrameFunc(main);
    py._PyInterpreterState_SetEvalFrameFunc(main, evaluate_once);
    if (py._PyInterpreterState_GetEvalFrameFunc(main) != evaluate_once)
        return;
    field = main;
    while (*field != evaluate_once)
        field++;
    py._PyInterpreterState_SetEvalFrameFunc(main, default_evaluator);
    unhooked = *field;
}

void forget_frame_hook(void) {
    field = NULL;
}

static bool is_hooked(void) {
    return field && *field == evaluate_once;
}

static object *evaluate_once(void *thread_state, void *frame, int is_throwing) {
    if (is_hooked())
        *field = unhooked;
    if (self.gil && holds_native_lock() && enter_shim()) {
        ask(lock_at(gils[self.gil], GIL), IMPLIED, (struct site){NULL, HERE.key});
        leave_shim();
    }
    return default_evaluator(thread_state, frame, is_throwing);
}

/* Another's hook, such as torch.compile's, is left alone: it may have kept ours to call. */
void watch_for_python_code(void) {
    if (field && self.gil == MAIN_GIL && py.Py_IsInitialized() && *field == unhooked)
        *field = evaluate_once;
}

void stop_watching_for_python_code(void) {
    if (self.gil == MAIN_GIL && py.Py_IsInitialized() && is_hooked() && !holds_native_lock())
        *field = unhooked;
}
