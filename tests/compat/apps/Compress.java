import java.nio.ByteBuffer;
import java.util.stream.IntStream;
import java.util.zip.CRC32;
import java.util.zip.Deflater;

/** Uses native memory on several threads, while the JIT compiles and null checks fault. */
public class Compress {
    static int length(String text) {
        try {
            return text.length();
        } catch (NullPointerException expected) {
            return -1;
        }
    }

    static long work(int seed) {
        ByteBuffer input = ByteBuffer.allocateDirect(80_000);
        for (int n = 0; input.hasRemaining(); n++) {
            input.putInt(length(n % 5000 == 0 ? null : Integer.toString(n * seed)));
        }
        Deflater deflater = new Deflater();
        deflater.setInput(input.flip());
        deflater.finish();
        byte[] packed = new byte[100_000];
        CRC32 checksum = new CRC32();
        checksum.update(packed, 0, deflater.deflate(packed));
        deflater.end();
        return checksum.getValue();
    }

    public static void main(String[] arguments) {
        System.out.println(IntStream.range(1, 600).parallel().mapToLong(Compress::work).sum());
    }
}
