/* What attached libraries hold that dlclose does not take with them, and which of them have had their hint.
 *
 * Nothing of the loader runs when a library is closed, so each attach cleans up after those that have gone. For that the
 * loader keeps itself open. In a namespace of dlmopen that would use up the namespaces and the static TLS, so there it
 * goes with its last library, and cleans up as it goes. */
#include "loader.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Each run costs two of the 65,530 mappings that a process may have, where a fat library needs none. */
enum { RUNS_PER_PROCESS = 2048 };

struct holding {
    uintptr_t base, descriptor_address;
    uint8_t identity[IDENTITY_SIZE];
    struct area reservation;
    size_t mapped_runs;
    bool loaded;
};

static struct ledger {
    /* Of struct holding, by rising base, and of identities. */
    struct area holdings, hinted;
    size_t holding_count, hinted_count, mapped_runs;
    /* How many libraries the process had closed at the last clean-up. */
    unsigned long long closed;
} ledger;
static bool stays_open;
static pid_t lock_owner;

/* The lock names its process. After a fork its thread is gone, and the child forgets what that was changing. */
static void lock(void)
{
    const pid_t self = getpid();
    pid_t owner;
    while ((owner = __atomic_exchange_n(&lock_owner, self, __ATOMIC_ACQUIRE)) == self)
        sched_yield();
    if (owner)
        ledger = (struct ledger){0};
}

static void unlock(void)
{
    __atomic_store_n(&lock_owner, 0, __ATOMIC_RELEASE);
}

static void stay_open_for(const struct host *host)
{
    if (host->in_main_namespace && !__atomic_exchange_n(&stays_open, true, __ATOMIC_RELAXED))
        keep_loader_open();
}

static bool grow_to(struct area *area, size_t size)
{
    if (size <= area->size)
        return true;
    size = align_up(2 * size, getpagesize());
    void *start = area->size ? mremap(area->start, area->size, size, MREMAP_MAYMOVE)
                             : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start != MAP_FAILED)
        *area = (struct area){start, size};
    return start != MAP_FAILED;
}

static struct holding *holdings(void)
{
    return (struct holding *)ledger.holdings.start;
}

/* Where the holding of that base is, or would go. */
static size_t position_of(uintptr_t base)
{
    size_t low = 0;
    for (size_t high = ledger.holding_count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (holdings()[middle].base < base)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct holding *holding_at(uintptr_t base)
{
    const size_t position = position_of(base);
    return position < ledger.holding_count && holdings()[position].base == base ? &holdings()[position] : NULL;
}

/* Another file may have come to the same address. */
static int mark_loaded(struct dl_phdr_info *object, size_t size, void *unused)
{
    struct host host;
    (void)size, (void)unused;
    host_from_object(&host, object);
    struct holding *holding = holding_at(host.base);
    if (holding && host_has(&host, holding->descriptor_address, sizeof(struct descriptor))) {
        const struct descriptor *descriptor = (const void *)(host.base + holding->descriptor_address);
        holding->loaded = !memcmp(holding->identity, descriptor->identity, IDENTITY_SIZE);
    }
    return 0;
}

static void mark_all_unloaded(void)
{
    for (size_t i = 0; i < ledger.holding_count; i++)
        holdings()[i].loaded = false;
}

static void release_unloaded(void)
{
    size_t kept = 0;
    for (size_t i = 0; i < ledger.holding_count; i++)
        if (holdings()[i].loaded) {
            holdings()[kept++] = holdings()[i];
        } else {
            area_release(&holdings()[i].reservation);
            ledger.mapped_runs -= holdings()[i].mapped_runs;
        }
    ledger.holding_count = kept;
}

size_t ledger_make_room(const struct host *arriving)
{
    lock();
    struct holding *predecessor = holding_at(arriving->base);
    const bool some_were_closed = ledger.holding_count && arriving->closed != ledger.closed;
    if (some_were_closed) {
        mark_all_unloaded();
        dl_iterate_phdr(mark_loaded, NULL);
    }
    if (predecessor)
        predecessor->loaded = false;
    if (some_were_closed || predecessor)
        release_unloaded();
    ledger.closed = arriving->closed;
    /* Half, so that some are left for the libraries to come. */
    const size_t runs = ledger.mapped_runs < RUNS_PER_PROCESS ? (RUNS_PER_PROCESS - ledger.mapped_runs) / 2 : 0;
    unlock();
    return runs;
}

/* Without memory for the entry the reservation just stays. */
void ledger_enter(const struct host *host, struct area reservation, size_t mapped_runs)
{
    if (!reservation.size && !mapped_runs)
        return;
    stay_open_for(host);
    struct holding holding = {host->base, (uintptr_t)host->descriptor - host->base, {0}, reservation, mapped_runs, true};
    memcpy(holding.identity, host->descriptor->identity, IDENTITY_SIZE);
    lock();
    if (grow_to(&ledger.holdings, (ledger.holding_count + 1) * sizeof holding)) {
        const size_t position = position_of(host->base);
        memmove(holdings() + position + 1, holdings() + position, (ledger.holding_count++ - position) * sizeof holding);
        holdings()[position] = holding;
        ledger.mapped_runs += mapped_runs;
    }
    unlock();
}

bool ledger_is_first_hint(const struct host *host)
{
    stay_open_for(host);
    lock();
    const size_t used = ledger.hinted_count * IDENTITY_SIZE;
    const bool is_first = !used || !memmem(ledger.hinted.start, used, host->descriptor->identity, IDENTITY_SIZE);
    if (is_first && grow_to(&ledger.hinted, used + IDENTITY_SIZE)) {
        memcpy(ledger.hinted.start + used, host->descriptor->identity, IDENTITY_SIZE);
        ledger.hinted_count++;
    }
    unlock();
    return is_first;
}

/* A loader that stays open gets here only at exit, when the runtime may still read its containers. */
__attribute__((destructor)) static void release_everything(void)
{
    if (__atomic_load_n(&stays_open, __ATOMIC_RELAXED))
        return;
    lock();
    mark_all_unloaded();
    release_unloaded();
    area_release(&ledger.holdings);
    area_release(&ledger.hinted);
    ledger = (struct ledger){0};
    unlock();
}
