/* NCCL over MPI. Before a collective moves anything, the ranks compare what they think it is.
 *
 * RIG_FAULT=nccl-error:N fails the last rank's N-th collective, nccl-stall:N makes it hang,
 * nccl-start fails that rank's communicator and nccl-start-stall makes its start hang. */
#define OMPI_SKIP_MPICXX
#include <mpi.h>
#include <nccl.h>
#include <string.h>
#include <unistd.h>

#include "rig.h"

using namespace rig;

struct ncclComm {
    int rank, ranks;
    MPI_Comm mpi;
    long issued = 0, finished = 0;
    ncclResult_t state = ncclSuccess;

    bool has_fault(const std::string &name) const
    {
        return rank == ranks - 1 && settings().fault == name;
    }
};

namespace
{

enum Kind : long { ALL_GATHER, REDUCE_SCATTER, ALL_REDUCE };
const char *const names[] = {"an all-gather", "a reduce-scatter", "an all-reduce"};
const char secret[] = "made by rank 0";
ncclComm *communicator;

struct Call {
    Kind kind;
    long count;
};

/* Whether a planted fault holds up the collective of this number. */
bool is_held_up(long number)
{
    if (communicator->has_fault("nccl-error:" + std::to_string(number)))
        communicator->state = ncclRemoteError;
    return communicator->state || communicator->has_fault("nccl-stall:" + std::to_string(number));
}

struct Collective {
    Call call;
    long number;
    const float *in;
    float *out;
    size_t in_count, out_count;
    std::vector<Call> calls = {};
    std::vector<float> inputs = {}; /* of all ranks */
    MPI_Request request = MPI_REQUEST_NULL;

    bool arrived()
    {
        int done = 1;
        if (communicator->ranks > 1)
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        return done;
    }

    template <class T> void gather(std::vector<T> &all, const T *mine, size_t count)
    {
        all.resize(count * communicator->ranks);
        memcpy(&all[count * communicator->rank], mine, count * sizeof(T));
        if (communicator->ranks > 1)
            MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, all.data(), (int)(count * sizeof(T)),
                           MPI_BYTE, communicator->mpi, &request);
    }

    void compare() const
    {
        for (Call other : calls)
            if (other.kind != call.kind || other.count != call.count)
                broken("collective %ld is %s of %ld on rank %d, but %s of %ld on another", number,
                       names[call.kind], call.count, communicator->rank, names[other.kind],
                       other.count);
    }

    void deliver() const
    {
        size_t first = call.kind == REDUCE_SCATTER ? communicator->rank * out_count : 0;
        memcpy(out, &inputs[first], out_count * sizeof(float));
        for (int rank = 1; call.kind != ALL_GATHER && rank < communicator->ranks; rank++)
            for (size_t i = 0; i < out_count; i++)
                out[i] += inputs[rank * in_count + first + i];
    }

    bool advance()
    {
        if (is_held_up(number))
            return false;
        if (calls.empty())
            gather(calls, &call, 1);
        if (inputs.empty() && arrived()) {
            compare();
            if (!settings().dry)
                gather(inputs, in, in_count);
        } else if (inputs.empty()) {
            return false;
        }
        if (!arrived())
            return false;
        if (!settings().dry)
            deliver();
        communicator->finished++;
        counts["collectives"]++;
        return true;
    }
};

ncclResult_t issue(Kind kind, const void *send, void *receive, size_t count, ncclDataType_t type,
                   ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    need_device(names[kind]);
    need_no_capture(names[kind]);
    if (comm != communicator || type != ncclFloat || op != ncclSum)
        broken("%s that is not a sum of floats over the communicator", names[kind]);
    auto *in = (const float *)send;
    auto *out = (float *)receive;
    size_t in_count = kind == REDUCE_SCATTER ? count * comm->ranks : count;
    size_t out_count = kind == ALL_GATHER ? count * comm->ranks : count, mine = comm->rank * count;
    need_operand({(char *)in, in_count * sizeof(float)}, names[kind]);
    need_operand({(char *)out, out_count * sizeof(float)}, names[kind]);
    bool in_place = kind == ALL_GATHER       ? in == out + mine
                    : kind == REDUCE_SCATTER ? out == in + mine
                                             : in == out;
    if (!in_place && in < out + out_count && out < in + in_count)
        broken("%s whose buffers overlap, but not at this rank's part", names[kind]);

    auto collective = std::make_shared<Collective>(
        Collective{{kind, (long)count}, ++comm->issued, in, out, in_count, out_count});
    enqueue(stream, [=] { return collective->advance(); });
    return ncclSuccess;
}

/* Sends and receives between ncclGroupStart and ncclGroupEnd. They travel from copies, each with
 * its size in front, and arrive only when the whole group is done. */
struct Group {
    struct Message {
        bool sends;
        int peer;
        Range range;
        size_t size = 0;
        std::vector<char> copy = {};
    };
    std::vector<Message> messages;
    std::vector<MPI_Request> requests;
    cudaStream_t stream = nullptr;
    long number = 0;

    void post(Message &m)
    {
        m.size = m.range.bytes;
        m.copy.resize(settings().dry ? 0 : m.size);
        if (m.sends && !m.copy.empty())
            memcpy(m.copy.data(), m.range.at, m.size);
        for (Range part : {Range{(char *)&m.size, sizeof m.size}, {m.copy.data(), m.copy.size()}}) {
            requests.push_back(MPI_REQUEST_NULL);
            if (m.sends)
                MPI_Isend(part.at, (int)part.bytes, MPI_BYTE, m.peer, 0, communicator->mpi,
                          &requests.back());
            else
                MPI_Irecv(part.at, (int)part.bytes, MPI_BYTE, m.peer, 0, communicator->mpi,
                          &requests.back());
        }
    }

    bool advance()
    {
        if (is_held_up(number))
            return false;
        if (requests.empty())
            for (Message &m : messages)
                post(m);
        int done = 0;
        MPI_Testall((int)requests.size(), requests.data(), &done, MPI_STATUSES_IGNORE);
        if (!done)
            return false;
        for (const Message &m : messages) {
            if (m.size != m.range.bytes)
                broken("rank %d sent %zu bytes, where %zu are due", m.peer, m.size, m.range.bytes);
            if (!m.copy.empty() && m.sends && memcmp(m.range.at, m.copy.data(), m.size) != 0)
                broken("a buffer changed while it was being sent");
            if (!m.copy.empty() && !m.sends)
                memcpy(m.range.at, m.copy.data(), m.size);
        }
        requests.clear();
        communicator->finished++;
        counts["collectives"]++;
        counts["send_groups"]++;
        return true;
    }
};

std::shared_ptr<Group> open_group;

ncclResult_t add_message(Group::Message message, ncclDataType_t type, ncclComm_t comm,
                         cudaStream_t stream)
{
    const char *name = message.sends ? "a send" : "a receive";
    need_device(name);
    need_no_capture(name);
    if (!open_group || (open_group->stream && open_group->stream != stream))
        broken("%s outside a group, or on a second stream of one, which may block for ever", name);
    if (comm != communicator || type != ncclUint8 || message.peer < 0 ||
        message.peer >= comm->ranks)
        broken("%s that is not of bytes, between ranks of the communicator", name);
    need_operand(message.range, name);
    open_group->stream = stream;
    open_group->messages.push_back(message);
    return ncclSuccess;
}

} // namespace

bool rig::collectives_pending()
{
    return communicator && !communicator->state && communicator->finished < communicator->issued;
}

size_t rig::nccl_bytes()
{
    return collectives_issued() > 0 ? settings().memory / 128 : 0;
}

long rig::collectives_issued()
{
    return communicator ? communicator->issued : 0;
}

ncclResult_t ncclGetVersion(int *version)
{
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t)
{
    return "a fault planted by the rig";
}

const char *ncclGetLastError(ncclComm_t)
{
    return "";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    strcpy(id->internal, secret);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank)
{
    need_device(__func__);
    if (communicator || strcmp(id.internal, secret) != 0)
        broken("a second communicator, or an id that is not rank 0's");
    ncclComm made = {rank, ranks, MPI_COMM_NULL};
    if (made.has_fault("nccl-start")) /* and the others block, as they may in NCCL */
        return ncclSystemError;
    while (made.has_fault("nccl-start-stall"))
        pause();
    if (ranks > 1)
        MPI_Comm_dup(MPI_COMM_WORLD, &made.mpi);
    const char *switch_sums = getenv("NCCL_NVLS_ENABLE");
    counts["nvls_allowed"] = !switch_sums || strcmp(switch_sums, "0") != 0;
    *comm = communicator = new ncclComm(made);
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    delete comm;
    communicator = nullptr;
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    if (collectives_pending())
        broken("the communicator is destroyed with collectives under way");
    return ncclCommAbort(comm);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state)
{
    *state = comm->state;
    return ncclSuccess;
}

ncclResult_t ncclAllGather(const void *send, void *receive, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream)
{
    return issue(ALL_GATHER, send, receive, count, type, ncclSum, comm, stream);
}

ncclResult_t ncclReduceScatter(const void *send, void *receive, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    return issue(REDUCE_SCATTER, send, receive, count, type, op, comm, stream);
}

ncclResult_t ncclAllReduce(const void *send, void *receive, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    return issue(ALL_REDUCE, send, receive, count, type, op, comm, stream);
}

ncclResult_t ncclGroupStart()
{
    if (open_group)
        broken("a group within a group");
    open_group = std::make_shared<Group>();
    return ncclSuccess;
}

ncclResult_t ncclSend(const void *send, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    return add_message({true, peer, {(char *)send, count}}, type, comm, stream);
}

ncclResult_t ncclRecv(void *receive, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    return add_message({false, peer, {(char *)receive, count}}, type, comm, stream);
}

ncclResult_t ncclGroupEnd()
{
    std::shared_ptr<Group> group = std::move(open_group);
    if (!group || group->messages.empty())
        broken("the end of a group that is empty, or never began");
    group->number = ++communicator->issued;
    enqueue(group->stream, [=] { return group->advance(); });
    return ncclSuccess;
}
