import java.util.*;
import java.util.concurrent.*;

/**
 * Times the JDK's fixed thread pool, warmed up, and prints the median in ns a task.
 *
 * <p>Usage: java Jdk.java WORKERS PRODUCERS BATCH TASKS
 *
 * <p>A BATCH of 0 means empty tasks with no future. Otherwise each producer submits that many
 * futures at a time, and then gets their results.
 */
public class Jdk {
  static final int WARM_UPS = 3;
  static final int SAMPLES = 5;

  public static void main(String[] args) throws Exception {
    int[] n = Arrays.stream(args).mapToInt(Integer::parseInt).toArray();
    ExecutorService pool = Executors.newFixedThreadPool(n[0]);
    ExecutorService producers = Executors.newFixedThreadPool(n[1]);
    List<Double> times = new ArrayList<>();
    for (int i = 0; i < WARM_UPS + SAMPLES; i++) {
      CountDownLatch done = new CountDownLatch(n[2] == 0 ? n[3] : 0);
      Callable<Void> producer = () -> produce(pool, n[2], n[3] / n[1], done);
      long start = System.nanoTime();
      for (Future<Void> f : producers.invokeAll(Collections.nCopies(n[1], producer))) {
        f.get();
      }
      done.await();
      times.add((double) (System.nanoTime() - start) / n[3]);
    }
    pool.shutdown();
    producers.shutdown();
    System.out.println(times.stream().skip(WARM_UPS).sorted().toList().get(SAMPLES / 2));
  }

  static Void produce(ExecutorService pool, int batch, int tasks, CountDownLatch done)
      throws Exception {
    if (batch == 0) {
      Runnable task = done::countDown;
      for (int i = 0; i < tasks; i++) {
        pool.execute(task);
      }
      return null;
    }
    for (int round = 0; round < tasks / batch; round++) {
      List<Future<Integer>> futures = new ArrayList<>(batch);
      for (int i = 0; i < batch; i++) {
        int value = i;
        futures.add(pool.submit(() -> value));
      }
      for (Future<Integer> f : futures) {
        f.get();
      }
    }
    return null;
  }
}
