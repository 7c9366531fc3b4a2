// y = a * x + y. The three registers share a number, so the buffers go by name.
//
//   gpufs run examples/saxpy.hlsl --set a=2.5 --set x=1,2,3 --set y=10,20,30 --print y

cbuffer Scale : register(b0) { float a; };
StructuredBuffer<float> x : register(t0);
RWStructuredBuffer<float> y : register(u0);

[numthreads(64, 1, 1)]
void Saxpy(uint3 id : SV_DispatchThreadID) {
    uint count, stride;
    y.GetDimensions(count, stride);
    if (id.x < count) y[id.x] += a * x[id.x];
}
