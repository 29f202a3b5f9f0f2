/* The instructions of cuda/kernels/ptx.cuh on the host, as NVIDIA's PTX manual defines them. */
#ifndef GN_RIG_PTX_TWIN_H
#define GN_RIG_PTX_TWIN_H

namespace rig
{
enum PairOp { FMA, MIN, MAX, AT_MOST };
uint32_t on_pairs(PairOp op, uint32_t a, uint32_t b, uint32_t c);
uint32_t prmt(uint32_t a, uint32_t b, uint32_t selectors);
void mma_m16n8k16(const uint32_t a[4], const uint32_t b[2], float c[4]);
} // namespace rig

inline FragmentC mma(FragmentA a, FragmentB b, FragmentC c)
{
    rig::mma_m16n8k16(a.v, b.v, c.v);
    return c;
}

inline Vector<uint32_t, 4> reread(const Vector<uint32_t, 4> &shared)
{
    return shared;
}

inline Pair permute_bytes(Pair a, Pair b, Pair c)
{
    return rig::prmt(a, b, c);
}

inline Pair pair_abs(Pair a)
{
    return a & 0x7FFF7FFF;
}

inline Pair pair_fma(Pair a, Pair b, Pair c)
{
    return rig::on_pairs(rig::FMA, a, b, c);
}

inline Pair pair_mul(Pair a, Pair b)
{
    return pair_fma(a, b, 0x80008000); /* adding -0 changes nothing */
}

inline Pair pair_min(Pair a, Pair b)
{
    return rig::on_pairs(rig::MIN, a, b, 0);
}

inline Pair pair_max(Pair a, Pair b)
{
    return rig::on_pairs(rig::MAX, a, b, 0);
}

inline Pair pair_at_most(Pair a, Pair b)
{
    return rig::on_pairs(rig::AT_MOST, a, b, 0);
}

#endif
