/* Both ends of a ring in one thread: credits, numbers, the end of a stream, and each side's death. */

#include "support.h"

static gpufs_device *device;
static gpufs_frame_writer *writer;
static gpufs_frame_reader *reader;
static gpufs_frame_format format = {"rgba", 5000, 25, 50, 100, {50, 1}, 2};

static void join(void) {
    gpufs_bus_address address;
    OK(gpufs_frame_writer_create(device, NULL, &format, &writer));
    OK(gpufs_frame_writer_address(writer, &address));
    OK(gpufs_frame_reader_open_at(device, &address, &reader));
}

static void credits_and_the_end(void) {
    gpufs_frame first, second, frame;
    gpufs_frame_format got;
    gpufs_frame_reader *other;
    const gpufs_buffer *slots;
    char bytes[4];
    FAILS(gpufs_frame_reader_open(device, "ring", 0, &reader), TIMED_OUT, "no ring");
    OK(gpufs_frame_writer_create(device, "ring", &format, &writer));
    FAILS(gpufs_frame_writer_acquire(writer, 0, &frame), TIMED_OUT, "no reader");
    OK(gpufs_frame_reader_open(device, "ring", 0, &reader));
    FAILS(gpufs_frame_reader_open(device, "ring", 0, &other), EXISTS, "another reader");
    OK(gpufs_frame_reader_format(reader, &got));
    CHECK(!memcmp(&got, &format, sizeof got));
    FAILS(gpufs_frame_reader_acquire(reader, 0, &frame), TIMED_OUT, "timed out");
    FAILS(gpufs_frame_reader_release(reader), INVALID, "no frame");

    OK(gpufs_frame_writer_acquire(writer, 0, &first));
    OK(gpufs_frame_writer_acquire(writer, 0, &second));
    CHECK(first.offset == 4096 && second.offset == 12288 && second.number == 1 && second.time_ns == 20000000);
    FAILS(gpufs_frame_writer_acquire(writer, GPUFS_FOREVER, &frame), INVALID, "publish one first");
    FAILS(gpufs_frame_writer_publish(writer, &second), INVALID, "in the order");
    OK(gpufs_frame_writer_buffer(writer, 0, &slots));
    OK(gpufs_buffer_write(slots, second.offset + 4996, "last", 4));
    second.number = 5, second.time_ns = -7;
    OK(gpufs_frame_writer_publish(writer, &first));
    OK(gpufs_frame_writer_publish(writer, &second));
    FAILS(gpufs_frame_writer_acquire(writer, 0, &frame), TIMED_OUT, "timed out");

    OK(gpufs_frame_reader_acquire(reader, 0, &frame));
    CHECK(frame.number == 0 && frame.captured_ns == first.captured_ns && frame.captured_ns > 0);
    OK(gpufs_frame_reader_release(reader));
    OK(gpufs_frame_writer_acquire(writer, 0, &frame));
    CHECK(frame.offset == first.offset && frame.number == 6);
    OK(gpufs_frame_writer_finish(writer, 0));
    FAILS(gpufs_frame_writer_publish(writer, &frame), INVALID, "once each");
    gpufs_frame_writer_free(writer);

    OK(gpufs_frame_reader_acquire(reader, 0, &frame));
    OK(gpufs_frame_reader_buffer(reader, &slots));
    OK(gpufs_buffer_read(slots, frame.offset + 4996, bytes, 4));
    CHECK(frame.number == 5 && frame.time_ns == -7 && !memcmp(bytes, "last", 4));
    for (int again = 0; again < 2; again++)
        CHECK(gpufs_frame_reader_acquire(reader, 0, &frame) == GPUFS_END_OF_STREAM);
    gpufs_frame_reader_free(reader);
}

static void deaths(void) {
    gpufs_frame frame;
    join();
    OK(gpufs_frame_writer_acquire(writer, 0, &frame));
    OK(gpufs_frame_writer_publish(writer, &frame));
    gpufs_frame_writer_free(writer);
    OK(gpufs_frame_reader_acquire(reader, PATIENCE, &frame));
    FAILS(gpufs_frame_reader_acquire(reader, PATIENCE, &frame), GONE, "writer has gone");
    gpufs_frame_reader_free(reader);

    for (int was_accepted = 0; was_accepted < 2; was_accepted++) {
        join();
        if (was_accepted)
            OK(gpufs_frame_writer_acquire(writer, 0, &frame));
        gpufs_frame_reader_free(reader);
        FAILS(gpufs_frame_writer_acquire(writer, PATIENCE, &frame), GONE, "reader has gone");
        gpufs_frame_writer_free(writer);
    }
}

int main(void) {
    OK(gpufs_device_connect(NULL, NULL, &device));
    credits_and_the_end();
    deaths();
    format.slots = 65;
    FAILS(gpufs_frame_writer_create(device, NULL, &format, &writer), INVALID, "1 to 64 slots");
    gpufs_device_free(device);
    return 0;
}
