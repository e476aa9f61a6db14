"""Tables: every command as a method, and every flag as a keyword."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NoReturn, Self, Unpack

from . import _native
from ._errors import InvalidArgumentError
from ._filters import Params, Where, filter_keywords
from ._keywords import (
    BuildKeywords,
    Duration,
    Options,
    Partition,
    add_prefixed,
    build_keywords,
    items,
    partitions,
    prefixed,
    seconds,
)
from ._lance import LanceSegment, describe_lance_segment
from ._plans import Plan, Progress, Segment
from ._results import Hits, Report, Rows, report_of
from ._texts import Labels, Texts, label_texts, text_keywords
from ._vectors import Vectors, as_matrix

if TYPE_CHECKING:
    from ._session import Session


class Table:
    """One version of a table, from `lakedex.open`. It may be used from many threads at once."""

    def __init__(self, handle: "_native.Table", uri: str, session: "Session") -> None:
        self._handle: _native.Table | None = handle
        self._uri = uri
        self._session = session
        self._share: str | None = None  # "I/N" on a worker that searches some of the segments
        self._part: str | None = None  # The same for the left rows of a join

    @property
    def version(self) -> int:
        """The version that calls see. It moves with this object's own commits and `refresh`."""
        return _native.table_version(self._handle)

    @property
    def session(self) -> "Session":
        """The session that it was opened in."""
        return self._session

    def refresh(self) -> None:
        """Moves to the newest version. What has not changed stays in the cache."""
        _native.table_refresh(self._handle)

    def warm(self, column: str, *, progress: Progress | None = None) -> Report:
        """Reads a column's indexes and values into the cache, as far as it has room."""
        return report_of(_native.warm(self._handle, column, None, progress))

    def info(self) -> Report:
        """Columns, indexes, segments, and their covered, uncovered and stale rows."""
        return report_of(_native.info(self._handle, None, None))

    def search(
        self,
        column: str,
        queries: Vectors | None = None,
        k: int | None = None,
        *,
        text: Texts | None = None,
        text_column: str | None = None,
        text_weight: float | None = None,
        match: str | None = None,
        operators: bool = False,
        like_row: int | None = None,
        exclude_self: bool = False,
        within: float | None = None,
        offset: int | None = None,
        group_by: str | None = None,
        where: Where | None = None,
        params: Params | None = None,
        select: str | Iterable[str] | None = None,
        recall: float | None = None,
        exact: bool = False,
        refine: int | None = None,
        metric: str | None = None,
        explain: bool = False,
        timeout: Duration | None = None,
        options: Options | None = None,
        progress: Progress | None = None,
    ) -> Hits:
        """The k nearest rows to each query, or to the row whose id is `like_row`.

        `text`, one string or several, ranks rows by keywords instead. With vectors too, the search
        is hybrid, and the keywords are sought in `text_column`.

        `k` is 10 by default. With `within` alone, all the rows within that distance are streamed.
        """
        if not isinstance(column, str):
            raise InvalidArgumentError("the column's name comes first: search(column, queries)")
        if queries is None and like_row is None and text is None:
            raise InvalidArgumentError("there is no query: give vectors or like_row, or text")
        # A warm search takes microseconds, so nothing is converted that was not given.
        keywords: dict[str, object] = {"k": k, "recall": recall, "refine": refine}
        if operators or not (
            text is None and text_column is None and text_weight is None and match is None
        ):
            keywords |= {
                "text": text,
                "text_weight": text_weight,
                "match": match,
                "operators": operators,
            }
            if text_column is not None or not (text is None or isinstance(text, str)):
                keywords |= text_keywords(text, text_column)
        is_plain = like_row is None and within is None and offset is None and group_by is None
        if not is_plain or metric is not None or exclude_self or exact or explain:
            keywords |= {
                "like_row": like_row,
                "exclude_self": exclude_self,
                "within": within,
                "offset": offset,
                "group_by": group_by,
                "exact": exact,
                "metric": metric,
                "explain": explain,
            }
        if where is not None or params is not None:
            keywords |= filter_keywords(where, params)
        if select is not None:
            keywords["select"] = items(select)
        if timeout is not None:
            keywords["timeout"] = seconds(timeout)
        if options is not None:
            add_prefixed(keywords, "option", options)
        if self._share is not None:
            keywords["_share"] = self._share
        matrix = as_matrix(queries, column)
        return Hits(_native.search(self._handle, column, matrix, keywords, progress))

    def join(
        self,
        column: str,
        other: "Table | None" = None,
        other_column: str | None = None,
        *,
        k: int | None = None,
        within: float | None = None,
        where: Where | None = None,
        params: Params | None = None,
        select: str | Iterable[str] | None = None,
        recall: float | None = None,
        exact: bool = False,
        refine: int | None = None,
        metric: str | None = None,
        explain: bool = False,
        timeout: Duration | None = None,
        options: Options | None = None,
        progress: Progress | None = None,
    ) -> Rows:
        """For every row, the k nearest rows of `other`, or its nearest other rows in this table.

        `other_column` is `column` by default. `where` and `select` are of the table that is
        searched. The join runs as its rows are read.
        """
        if other is not None and not isinstance(other, Table):
            raise InvalidArgumentError(
                f"`other` is a table from lakedex.open, not {type(other).__name__}"
            )
        if other is not None and other_column is None:
            other_column = column
        searched = self if other is None else other
        keywords: dict[str, object] = {
            "k": k,
            "within": within,
            **filter_keywords(where, params),
            "select": items(select),
            "recall": recall,
            "exact": exact,
            "refine": refine,
            "metric": metric,
            "explain": explain,
            "timeout": seconds(timeout),
            "_part": self._part,
            **prefixed("option", options),
        }
        handle = searched._handle
        return Rows(_native.join(self._handle, column, handle, other_column, keywords, progress))

    def query(
        self,
        where: Where | None = None,
        *,
        params: Params | None = None,
        select: str | Iterable[str] | None = None,
        count: bool = False,
        limit: int | None = None,
        explain: bool = False,
        timeout: Duration | None = None,
        progress: Progress | None = None,
    ) -> Rows:
        """The rows that match a filter. With `count`, their number is `report["count"]`."""
        keywords: dict[str, object] = {
            **filter_keywords(where, params),
            "select": items(select),
            "count": count,
            "limit": limit,
            "explain": explain,
            "timeout": seconds(timeout),
        }
        return Rows(_native.query(self._handle, keywords, progress))

    def eval(
        self,
        column: str,
        queries: Vectors | None = None,
        k: int = 10,
        *,
        labels: Iterable[Labels] | None = None,
        id_column: str | None = None,
        group_by: str | None = None,
        text: Texts | None = None,
        text_column: str | None = None,
        text_weight: float | None = None,
        match: str | None = None,
        operators: bool = False,
        where: Where | None = None,
        params: Params | None = None,
        recall: float | None = None,
        refine: int | None = None,
        samples: int | None = None,
        options: Options | None = None,
        progress: Progress | None = None,
    ) -> Report:
        """Measures recall against queries per second. Without queries it samples rows.

        With `labels`, each query's relevant ids or their grades, it measures the nDCG of searches
        by keywords, by vectors and by both.
        """
        keywords = {
            "k": k,
            "labels": label_texts(labels),
            "id_column": id_column,
            "group_by": group_by,
            **text_keywords(text, text_column),
            "text_weight": text_weight,
            "match": match,
            "operators": operators,
            **filter_keywords(where, params),
            "recall": recall,
            "refine": refine,
            "samples": samples,
            **prefixed("option", options),
        }
        matrix = as_matrix(queries, column)
        return report_of(_native.eval(self._handle, column, matrix, keywords, progress))

    def build_index(
        self, column: str, *, progress: Progress | None = None, **keywords: Unpack[BuildKeywords]
    ) -> Report:
        """Indexes the rows that are not covered yet, and commits.

        Keywords: type, metric, name, shard_rows, tasks, partition, replace, if_latest, sidecar,
        native, explain, options.
        """
        given = build_keywords(keywords)
        return report_of(_native.build_index(self._handle, column, given, progress))

    def drop_index(
        self,
        column: str,
        *,
        type: str | None = None,
        partition: Partition | None = None,
        dry_run: bool = False,
    ) -> Report:
        """Removes an index in a new version. Its files stay for older versions until `gc`."""
        keywords: dict[str, object] = {
            "type": type,
            "partition": partitions(partition),
            "dry_run": dry_run,
        }
        return report_of(_native.drop_index(self._handle, column, keywords, None))

    def optimize(
        self,
        *,
        target_bytes: int | str | None = None,
        purge: bool = False,
        explain: bool = False,
        progress: Progress | None = None,
    ) -> Report:
        """Covers new rows, rebuilds stale segments, merges small ones and takes out lost rows.

        With `purge`, deleted rows that the table's files still hold go too.
        """
        keywords: dict[str, object] = {
            "target_bytes": target_bytes,
            "purge": purge,
            "explain": explain,
        }
        return report_of(_native.optimize(self._handle, keywords, progress))

    def verify(self, *, progress: Progress | None = None) -> Report:
        """Checks every segment. Faults do not raise: see the report's "ok" and "problems"."""
        return report_of(_native.verify(self._handle, None, progress))

    def gc(
        self,
        *,
        older_than: Duration | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> Report:
        """Deletes lakedex's own files that nothing names. `older_than` may be seconds or "2h"."""
        keywords: dict[str, object] = {"older_than": seconds(older_than), "dry_run": dry_run}
        return report_of(_native.gc(self._handle, keywords, progress))

    def plan_index(
        self, column: str, *, progress: Progress | None = None, **keywords: Unpack[BuildKeywords]
    ) -> Plan:
        """Trains the model and splits a build into tasks. Takes the keywords of `build_index`."""
        return Plan(_native.plan_index(self._handle, column, build_keywords(keywords), progress))

    def plan_segments(
        self, segments: Iterable[Segment | LanceSegment], *, target_bytes: int | str | None = None
    ) -> Plan:
        """Tasks that merge joinable segments up to about `target_bytes` each."""
        keywords: dict[str, object] = {"target_bytes": target_bytes}
        return Plan(
            _native.plan_segments(self._handle, self._segment_texts(segments), keywords, None)
        )

    def commit(
        self,
        segments: Iterable[Segment | LanceSegment],
        *,
        if_latest: bool = False,
        progress: Progress | None = None,
    ) -> Report:
        """Adds the segments in one new version, all of them or none."""
        texts = self._segment_texts(segments)
        return report_of(_native.commit(self._handle, texts, {"if_latest": if_latest}, progress))

    def _segment_texts(self, segments: Iterable[Segment | LanceSegment]) -> tuple[str, ...]:
        texts, uri = [], ""
        for segment in segments:
            if isinstance(segment, Segment):
                texts.append(segment.to_json())
            elif isinstance(segment, LanceSegment):
                uri = uri or self.info()["uri"]
                texts.append(describe_lance_segment(segment, uri))
            else:
                raise InvalidArgumentError(
                    "expected what Task.run, Segment.from_json or pylance's "
                    f"create_index_uncommitted returns, not {type(segment).__name__}"
                )
        return tuple(texts)

    def close(self) -> None:
        """Frees what it has in the cache once the calls and results that use it have ended."""
        self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a table cannot be pickled; send its path, and open it in the worker")

    def __repr__(self) -> str:
        state = "closed" if self._handle is None else f"version {self.version}"
        return f"<lakedex.Table {self._uri!r}, {state}>"
