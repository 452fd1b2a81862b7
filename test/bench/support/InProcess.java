import java.nio.file.*;
import java.util.*;
import org.apache.lucene.analysis.Analyzer;
import org.apache.lucene.analysis.en.EnglishAnalyzer;
import org.apache.lucene.document.*;
import org.apache.lucene.index.*;
import org.apache.lucene.search.*;
import org.apache.lucene.store.FSDirectory;
import org.apache.lucene.util.QueryBuilder;

/** Arguments: a directory for the index, a file with a document on each line, a file with a kind and words on each line. */
public class InProcess {
  public static void main(String[] arguments) throws Exception {
    Analyzer analyzer = new EnglishAnalyzer();
    FSDirectory directory = FSDirectory.open(Path.of(arguments[0]));
    try (IndexWriter writer = new IndexWriter(directory, new IndexWriterConfig(analyzer).setRAMBufferSizeMB(256))) {
      for (String text : Files.readAllLines(Path.of(arguments[1]))) writer.addDocument(List.of(new TextField("text", text, Field.Store.NO)));
      writer.forceMerge(1);
    }
    IndexSearcher searcher = new IndexSearcher(DirectoryReader.open(directory));
    searcher.setQueryCache(null);
    QueryBuilder builder = new QueryBuilder(analyzer);
    List<String> lines = Files.readAllLines(Path.of(arguments[2]));
    List<Query> queries = lines.stream().map(line -> buildQuery(builder, line.split(" ", 2))).toList();
    Map<String, List<Long>> times = new TreeMap<>();
    for (int round = 0; round < 6; round++) {
      times.clear();
      for (int at = 0; at < queries.size(); at++) {
        long start = System.nanoTime();
        searcher.search(queries.get(at), 10);
        times.computeIfAbsent(lines.get(at).split(" ")[0], kind -> new ArrayList<>()).add(System.nanoTime() - start);
      }
    }
    times.forEach((kind, all) -> System.out.println(kind + " " + all.stream().mapToLong(Long::longValue).average().orElseThrow() / 1000));
  }

  static Query buildQuery(QueryBuilder builder, String[] line) {
    String[] words = line[1].split(" ");
    return switch (line[0]) {
      case "phrase" -> builder.createPhraseQuery("text", line[1]);
      case "or" -> builder.createBooleanQuery("text", line[1], BooleanClause.Occur.SHOULD);
      case "not" -> new BooleanQuery.Builder()
          .add(builder.createBooleanQuery("text", words[0]), BooleanClause.Occur.MUST)
          .add(builder.createBooleanQuery("text", words[1]), BooleanClause.Occur.MUST_NOT)
          .build();
      default -> builder.createBooleanQuery("text", line[1], BooleanClause.Occur.MUST);
    };
  }
}
