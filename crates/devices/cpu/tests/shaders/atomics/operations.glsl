// Every atomic on the array `cells`, of type T. Each invocation has the cell `own`, and all share the first eight.
void operate(T x, uint own) {
    put(uint(atomicExchange(cells[own], x))); put(uint(atomicAdd(cells[own], T(-5))));
    put(uint(atomicMin(cells[own], T(7)))); put(uint(atomicMax(cells[own], T(-9))));
    put(uint(atomicAnd(cells[own], ~T(6)))); put(uint(atomicOr(cells[own], T(64)))); put(uint(atomicXor(cells[own], x)));
    put(uint(atomicCompSwap(cells[own], T(1), T(2))));
    T now = atomicAdd(cells[own], T(0));
    put(uint(atomicCompSwap(cells[own], now, x))); put(uint(atomicExchange(cells[own], T(3))));

    atomicAdd(cells[0], x); atomicMin(cells[1], x); atomicMax(cells[2], x); atomicXor(cells[3], x);
    if (LOCAL % 3u == 0u) { atomicAdd(cells[4], T(3)); atomicXor(cells[5], T(GROUP + 1u)); }
    atomicOr(cells[6], T(1) << LOCAL % 29u); atomicAnd(cells[7], ~(T(1) << GROUP));
}
