<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>lakedex</groupId>
    <artifactId>lakedex-parent</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>lakedex-spark</artifactId>

  <dependencies>
    <dependency>
      <groupId>lakedex</groupId>
      <artifactId>lakedex</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-sql_2.13</artifactId>
      <version>4.3.0</version>
      <scope>provided</scope>
    </dependency>
  </dependencies>

  <build>
    <directory>${root}/build/java/spark</directory>
    <finalName>lakedex-spark</finalName>
    <plugins>
      <plugin>
        <artifactId>maven-javadoc-plugin</artifactId>
      </plugin>
    </plugins>
  </build>
</project>
