"""Parallel loops inside kernels, on ``torch.get_num_threads()`` threads.

After each operation, torch's OpenMP workers busy-wait for milliseconds. Separate threads would
compete with them for the cores, so a loop runs on those workers. That is also safe in forked
DataLoader workers: torch gives them one thread, and a loop on one thread never calls OpenMP.
"""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils

from pointmend.ops.backends.numba.jit import jit_inline
from pointmend.ops.backends.numba.simd import intrinsic

# The address of a launcher, a function with GOMP_parallel's signature, and the thread count.
ThreadPool = tuple[int, int]

_WorkerFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_INT32 = ir.IntType(32)
# The fields of a job, the struct that all threads of a loop share.
_NEXT_INDEX, _TASK_COUNT, _ARGUMENTS, _HAS_FAILED = range(4)


@cache
def _get_executor(_process_id: int, thread_count: int) -> ThreadPoolExecutor:
    """Return one executor for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(thread_count, thread_name_prefix="pointmend")


@ctypes.CFUNCTYPE(None, _WorkerFunction, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint)
def _launch_on_executor(worker: Any, job: int, thread_count: int, _flags: int) -> None:
    """Replace GOMP_parallel in builds of torch that lack it."""
    executor = _get_executor(os.getpid(), thread_count - 1)
    futures = [executor.submit(worker, job) for _ in range(thread_count - 1)]
    worker(job)
    for future in futures:
        future.result()


def _get_address(function: Any) -> int:
    """Return the address of a ctypes function."""
    return ctypes.cast(function, ctypes.c_void_p).value or 0


EXECUTOR_LAUNCHER = _get_address(_launch_on_executor)
DEFAULT_LAUNCHER = _get_address(
    getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", _launch_on_executor)
)


def get_thread_pool() -> ThreadPool:
    """Return the thread pool argument for a kernel, with torch's current thread count."""
    return DEFAULT_LAUNCHER, torch.get_num_threads()


@jit_inline
def count_tasks(item_count: int, items_per_task: int) -> int:
    """Count the tasks that cover ``item_count`` items."""
    return (item_count + items_per_task - 1) // items_per_task


@jit_inline
def get_task_range(task_index: int, item_count: int, items_per_task: int) -> range:
    """Return the items of one of the tasks that ``count_tasks`` counts."""
    return range(task_index * items_per_task, min((task_index + 1) * items_per_task, item_count))


def make_parallel_loop(task: Any) -> Any:
    """Make an intrinsic that runs a task for a range of indices, with dynamic scheduling.

    Args:
        task: A compiled function, ``task(task_index, *arguments)``.

    Returns:
        ``run_loop(thread_pool, task_count, arguments)``, which kernels call.
    """

    @intrinsic
    def run_loop(typing: Any, thread_pool: Any, _task_count: Any, arguments: Any) -> Any:
        task_signature = types.Dispatcher(task).get_call_type(typing, (types.intp, *arguments), {})

        def generate_ir(context: Any, builder: Any, _signature: Any, args: Any) -> None:
            pool, task_count, task_arguments = args
            fields = [cgutils.intp_t(0), task_count, task_arguments, cgutils.false_byte]
            job = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, fields))
            worker = _emit_worker(context, builder.module, job.type, task, task_signature)
            _emit_launch(builder, pool, task_count, worker, job)
            has_failed = builder.load(cgutils.gep_inbounds(builder, job, 0, _HAS_FAILED))
            with builder.if_then(cgutils.as_bool_bit(builder, has_failed)):
                # A task can only fail when it allocates.
                context.call_conv.return_user_exc(builder, MemoryError)

        return types.void(thread_pool, types.intp, arguments), generate_ir

    return run_loop


def _emit_launch(builder: Any, thread_pool: Any, task_count: Any, worker: Any, job: Any) -> None:
    """Emit ``worker(job)`` on every thread, or a direct call for one thread or one task."""
    launcher, thread_count = cgutils.unpack_tuple(builder, thread_pool)
    one = cgutils.intp_t(1)
    is_parallel = builder.and_(
        builder.icmp_signed(">", thread_count, one), builder.icmp_signed(">", task_count, one)
    )
    with builder.if_else(is_parallel) as (parallel_branch, serial_branch):
        with parallel_branch:
            arguments = [worker, job, builder.trunc(thread_count, _INT32), _INT32(0)]
            launcher_type = ir.FunctionType(ir.VoidType(), [value.type for value in arguments])
            builder.call(builder.inttoptr(launcher, launcher_type.as_pointer()), arguments)
        with serial_branch:
            builder.call(worker, [job])


def _emit_worker(context: Any, module: Any, job_type: Any, task: Any, signature: Any) -> Any:
    """Emit the function of each thread, which runs the job's next task until none remains."""
    worker_type = ir.FunctionType(ir.VoidType(), [job_type])
    worker = ir.Function(module, worker_type, module.get_unique_name("worker"))
    worker.linkage = "internal"
    builder = ir.IRBuilder(worker.append_basic_block())

    def get_field(field: int) -> Any:
        return cgutils.gep_inbounds(builder, worker.args[0], 0, field)

    loop_block = worker.append_basic_block()
    builder.branch(loop_block)
    builder.position_at_end(loop_block)
    task_index = builder.atomic_rmw("add", get_field(_NEXT_INDEX), cgutils.intp_t(1), "monotonic")
    is_finished = builder.icmp_signed(">=", task_index, builder.load(get_field(_TASK_COUNT)))
    with builder.if_then(is_finished):
        builder.ret_void()
    compiled = task.overloads[signature.args]
    context.add_linking_libs([compiled.library])
    arguments = [task_index, *cgutils.unpack_tuple(builder, builder.load(get_field(_ARGUMENTS)))]
    status, _ = context.call_internal_no_propagate(builder, compiled.fndesc, signature, arguments)
    with builder.if_then(status.is_error):
        builder.store(cgutils.true_byte, get_field(_HAS_FAILED))
    builder.branch(loop_block)
    return worker
