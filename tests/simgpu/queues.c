/* Signals and queues. A packet is carried out by the thread that rings the doorbell, before that call returns. */
#include "simgpu.h"

#include <pthread.h>
#include <unistd.h>

enum { PACKET_SIZE = 64, POLL_MICROSECONDS = 100, POLLS_BEFORE_TIMEOUT = 20000 };

struct queue {
    hsa_queue_t public;
    /* HIP knows the real runtime's layout, and touches its fields. */
    char runtime_fields[512];
    _Atomic uint64_t read_index, write_index;
};

struct signal {
    /* As in the real runtime's amd_signal_t, which HIP reads. */
    int64_t kind;
    _Atomic int64_t value;
    char runtime_fields[48];
    /* Set if this is its doorbell. */
    struct queue *queue;
};

static struct signal *signal_of(hsa_signal_t signal) { return PTR(signal); }

static struct queue *queue_of(const hsa_queue_t *queue) { return (struct queue *)queue; }

static void complete(hsa_signal_t signal)
{
    if (signal.handle)
        signal_of(signal)->value--;
}

/* All that came before is done, so a barrier has nothing to wait for. */
static void run_packets(struct queue *queue, uint64_t last)
{
    for (; queue->read_index <= last; queue->read_index++) {
        hsa_kernel_dispatch_packet_t *packets = queue->public.base_address;
        hsa_kernel_dispatch_packet_t *packet = &packets[queue->read_index % queue->public.size];
        const unsigned type = packet->header & 0xff;
        if (type == HSA_PACKET_TYPE_KERNEL_DISPATCH)
            dispatch(packet);
        else if (type != HSA_PACKET_TYPE_BARRIER_AND)
            FAIL("packets of type %u are not simulated", type);
        packet->header = HSA_PACKET_TYPE_INVALID;
        complete(packet->completion_signal);
    }
}

hsa_status_t hsa_signal_create(hsa_signal_value_t value, uint32_t count, const hsa_agent_t *who, hsa_signal_t *out)
{
    struct signal *signal = zeroed(sizeof *signal);
    signal->value = value;
    ANSWER(hsa_signal_t, (uintptr_t)signal);
}

hsa_status_t hsa_amd_signal_create(hsa_signal_value_t value, uint32_t count, const hsa_agent_t *who,
    uint64_t attributes, hsa_signal_t *out)
{
    return hsa_signal_create(value, count, who, out);
}

/* A handler's thread may still be watching it. */
hsa_status_t hsa_signal_destroy(hsa_signal_t signal) { return OK; }

hsa_signal_value_t hsa_signal_load_relaxed(hsa_signal_t signal) { return signal_of(signal)->value; }

void hsa_signal_add_relaxed(hsa_signal_t signal, hsa_signal_value_t amount) { signal_of(signal)->value += amount; }

void hsa_signal_subtract_relaxed(hsa_signal_t signal, hsa_signal_value_t amount) { signal_of(signal)->value -= amount; }

void hsa_signal_silent_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value)
{
    signal_of(signal)->value = value;
}

void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value)
{
    signal_of(signal)->value = value;
    if (signal_of(signal)->queue)
        run_packets(signal_of(signal)->queue, value);
}

void hsa_signal_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value)
{
    hsa_signal_store_screlease(signal, value);
}

static bool is_met(hsa_signal_t signal, hsa_signal_condition_t condition, hsa_signal_value_t operand)
{
    const hsa_signal_value_t value = signal_of(signal)->value;
    switch (condition) {
    case HSA_SIGNAL_CONDITION_EQ: return value == operand;
    case HSA_SIGNAL_CONDITION_NE: return value != operand;
    case HSA_SIGNAL_CONDITION_LT: return value < operand;
    default: return value >= operand;
    }
}

/* HSA lets a wait end early, whatever its timeout. */
hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t signal, hsa_signal_condition_t condition,
    hsa_signal_value_t operand, uint64_t timeout, hsa_wait_state_t state)
{
    for (int i = 0; i < POLLS_BEFORE_TIMEOUT && !is_met(signal, condition, operand); i++)
        usleep(POLL_MICROSECONDS);
    return signal_of(signal)->value;
}

struct watch {
    hsa_signal_t signal;
    hsa_signal_condition_t condition;
    hsa_signal_value_t operand;
    hsa_amd_signal_handler handler;
    void *argument;
};

static void *keep_watch(void *data)
{
    const struct watch *watch = data;
    do
        while (!is_met(watch->signal, watch->condition, watch->operand))
            usleep(POLL_MICROSECONDS);
    while (watch->handler(signal_of(watch->signal)->value, watch->argument));
    free(data);
    return NULL;
}

hsa_status_t hsa_amd_signal_async_handler(hsa_signal_t signal, hsa_signal_condition_t condition,
    hsa_signal_value_t operand, hsa_amd_signal_handler handler, void *argument)
{
    struct watch *watch = zeroed(sizeof *watch);
    *watch = (struct watch){signal, condition, operand, handler, argument};
    pthread_t thread;
    return pthread_create(&thread, NULL, keep_watch, watch) || pthread_detach(thread) ? HSA_STATUS_ERROR : OK;
}

hsa_status_t hsa_amd_memory_async_copy(void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent,
    size_t size, uint32_t dependency_count, const hsa_signal_t *dependencies, hsa_signal_t done)
{
    memcpy(to, from, size);
    complete(done);
    return OK;
}

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
    void (*on_error)(hsa_status_t, hsa_queue_t *, void *), void *data, uint32_t private_size, uint32_t group_size,
    hsa_queue_t **out)
{
    struct queue *queue = zeroed(sizeof *queue);
    queue->public.size = size;
    if (posix_memalign(&queue->public.base_address, PACKET_SIZE, (size_t)size * PACKET_SIZE))
        return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    hsa_signal_create(0, 0, NULL, &queue->public.doorbell_signal);
    signal_of(queue->public.doorbell_signal)->queue = queue;
    ANSWER(hsa_queue_t *, &queue->public);
}

hsa_status_t hsa_queue_destroy(hsa_queue_t *queue) { return OK; }

uint64_t hsa_queue_add_write_index_screlease(const hsa_queue_t *queue, uint64_t count)
{
    return (queue_of(queue)->write_index += count) - count;
}

uint64_t hsa_queue_load_write_index_relaxed(const hsa_queue_t *queue) { return queue_of(queue)->write_index; }

uint64_t hsa_queue_load_read_index_relaxed(const hsa_queue_t *queue) { return queue_of(queue)->read_index; }

uint64_t hsa_queue_load_read_index_scacquire(const hsa_queue_t *queue) { return queue_of(queue)->read_index; }

hsa_status_t hsa_amd_queue_set_priority(hsa_queue_t *queue, hsa_amd_queue_priority_t priority) { return OK; }

hsa_status_t hsa_amd_profiling_set_profiler_enabled(hsa_queue_t *queue, int enable) { return OK; }

hsa_status_t hsa_amd_profiling_get_dispatch_time(hsa_agent_t agent, hsa_signal_t signal,
    hsa_amd_profiling_dispatch_time_t *out)
{
    ANSWER(hsa_amd_profiling_dispatch_time_t, .start = 1, .end = 2);
}
