import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.lucene.analysis.standard.StandardAnalyzer;
import org.apache.lucene.document.Document;
import org.apache.lucene.document.Field;
import org.apache.lucene.document.TextField;
import org.apache.lucene.index.DirectoryReader;
import org.apache.lucene.index.IndexWriter;
import org.apache.lucene.index.IndexWriterConfig;
import org.apache.lucene.index.LogByteSizeMergePolicy;
import org.apache.lucene.search.BooleanClause.Occur;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.TopScoreDocCollectorManager;
import org.apache.lucene.store.FSDirectory;
import org.apache.lucene.util.QueryBuilder;

/** Lucene's side of the text suite. Its input files have one text a line. */
public final class LuceneBench {
  private static final String FIELD = "body";
  private static final int K = 10;
  private static final double WARM_SECONDS = 4;
  private static final int PASSES = 3;

  private LuceneBench() {}

  /** Takes "build INDEX TEXTS", or "search INDEX" and then pairs of MATCH and QUERIES. */
  public static void main(String[] arguments) throws IOException {
    try (FSDirectory index = FSDirectory.open(Path.of(arguments[1]))) {
      if (arguments[0].equals("build")) {
        build(index, Files.readAllLines(Path.of(arguments[2])));
        return;
      }
      IndexSearcher searcher = new IndexSearcher(DirectoryReader.open(index));
      searcher.setQueryCache(null);
      for (int at = 2; at < arguments.length; at += 2) {
        measure(searcher, arguments[at], Files.readAllLines(Path.of(arguments[at + 1])));
      }
    }
  }

  private static double now() {
    return System.nanoTime() / 1e9;
  }

  /** Prints the seconds to the first commit. One segment, in the texts' order, is made after. */
  private static void build(FSDirectory index, List<String> texts) throws IOException {
    double start = now();
    IndexWriterConfig config = new IndexWriterConfig(new StandardAnalyzer());
    config.setRAMBufferSizeMB(256).setMergePolicy(new LogByteSizeMergePolicy());
    try (IndexWriter writer = new IndexWriter(index, config)) {
      Field field = new TextField(FIELD, "", Field.Store.NO);
      Document document = new Document();
      document.add(field);
      for (String text : texts) {
        field.setStringValue(text);
        writer.addDocument(document);
      }
      writer.commit();
      System.out.println(now() - start);
      writer.forceMerge(1);
    }
  }

  private static List<List<Integer>> searchAll(
      IndexSearcher searcher, String match, List<String> texts) throws IOException {
    QueryBuilder builder = new QueryBuilder(new StandardAnalyzer());
    Occur occur = match.equals("all") ? Occur.MUST : Occur.SHOULD;
    List<List<Integer>> found = new ArrayList<>();
    for (String text : texts) {
      Query query =
          match.equals("phrase")
              ? builder.createPhraseQuery(FIELD, text)
              : builder.createBooleanQuery(FIELD, text, occur);
      // It need not count hits beyond the K, so it skips as early as it can.
      var hits = searcher.search(query, new TopScoreDocCollectorManager(K, K)).scoreDocs;
      found.add(Arrays.stream(hits).map(hit -> hit.doc).toList());
    }
    return found;
  }

  /** Prints as JSON the least seconds of a pass once the code is compiled, and the hits. */
  private static void measure(IndexSearcher searcher, String match, List<String> texts)
      throws IOException {
    List<List<Integer>> found = List.of();
    for (double start = now(); now() - start < WARM_SECONDS; ) {
      found = searchAll(searcher, match, texts);
    }
    double least = Double.MAX_VALUE;
    for (int pass = 0; pass < PASSES; pass++) {
      double start = now();
      found = searchAll(searcher, match, texts);
      least = Math.min(least, now() - start);
    }
    System.out.println("[" + least + ", " + found + "]");
  }
}
