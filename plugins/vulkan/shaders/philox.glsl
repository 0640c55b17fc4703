/* rt_philox_uniform of rt/philox.h */
float philox_uniform(uvec2 key, uvec4 counter) {
    [[unroll]] for (int i = 0; i < 10; i++) {
        uvec2 high, low;
        umulExtended(uvec2(0xD2511F53u, 0xCD9E8D57u), counter.xz, high, low);
        counter = uvec4(high.y ^ counter.y ^ key.x, low.y, high.x ^ counter.w ^ key.y, low.x);
        key += uvec2(0x9E3779B9u, 0xBB67AE85u);
    }
    return (float(counter.x >> 9) + 0.5) * (1.0 / 8388608);
}
