package lakedex.spark;

import java.io.Serializable;
import java.math.BigDecimal;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.time.temporal.ChronoUnit;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import lakedex.UnsupportedException;
import org.apache.arrow.vector.BaseIntVector;
import org.apache.arrow.vector.DateDayVector;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.Float2Vector;
import org.apache.arrow.vector.TimeStampVector;
import org.apache.arrow.vector.UInt8Vector;
import org.apache.arrow.vector.complex.BaseListVector;
import org.apache.arrow.vector.types.FloatingPointPrecision;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.catalyst.util.DateTimeUtils;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import scala.jdk.javaapi.CollectionConverters;

/**
 * Arrow values as those of a Spark row. Spark's own converter refuses unsigned integers, halves,
 * lists of a fixed size and most timestamps.
 *
 * @param usesJavaTime whether Spark takes dates and instants from java.time, not from java.sql
 */
record SparkValues(boolean usesJavaTime) implements Serializable {
    static DataType typeOf(Field field) {
        ArrowType type = field.getType();
        List<Field> children = field.getChildren();
        return switch (type.getTypeID()) {
            case Null -> DataTypes.NullType;
            case Bool -> DataTypes.BooleanType;
            case Int -> integerType((ArrowType.Int) type);
            case FloatingPoint ->
                ((ArrowType.FloatingPoint) type).getPrecision() == FloatingPointPrecision.DOUBLE
                        ? DataTypes.DoubleType
                        : DataTypes.FloatType;
            case Decimal -> DataTypes.createDecimalType(
                    ((ArrowType.Decimal) type).getPrecision(),
                    ((ArrowType.Decimal) type).getScale());
            case Utf8 -> DataTypes.StringType;
            case Binary, FixedSizeBinary -> DataTypes.BinaryType;
            case Date -> DataTypes.DateType;
            case Timestamp -> isLocal((ArrowType.Timestamp) type)
                    ? DataTypes.TimestampNTZType
                    : DataTypes.TimestampType;
            case Duration -> DataTypes.createDayTimeIntervalType();
            case List, FixedSizeList -> DataTypes.createArrayType(typeOf(children.get(0)));
            case Map -> DataTypes.createMapType(
                    typeOf(children.get(0).getChildren().get(0)),
                    typeOf(children.get(0).getChildren().get(1)));
            case Struct -> DataTypes.createStructType(children.stream()
                    .map(child -> DataTypes.createStructField(child.getName(), typeOf(child), true))
                    .toList());
            default -> throw new UnsupportedException("'" + field.getName()
                    + "' cannot be selected in Spark, since it has the type " + type);
        };
    }

    Object valueAt(FieldVector vector, int row) {
        if (vector.isNull(row)) {
            return null;
        }
        ArrowType type = vector.getField().getType();
        return switch (type.getTypeID()) {
            case Int -> ((ArrowType.Int) type).getIsSigned()
                    ? vector.getObject(row)
                    : unsignedAt(vector, row);
            case FloatingPoint -> vector instanceof Float2Vector halves
                    ? (Object) halves.getValueAsFloat(row)
                    : vector.getObject(row);
            case Utf8 -> vector.getObject(row).toString();
            case Date -> dateOf(((DateDayVector) vector).get(row));
            case Timestamp ->
                timestampOf((ArrowType.Timestamp) type, ((TimeStampVector) vector).get(row));
            case List, FixedSizeList -> items(vector, row)
                    .mapToObj(at -> valueAt(vector.getChildrenFromFields().get(0), at))
                    .toArray();
            case Map -> mapAt(vector, row);
            case Struct -> RowFactory.create(vector.getChildrenFromFields().stream()
                    .map(child -> valueAt(child, row))
                    .toArray());
            default -> vector.getObject(row);
        };
    }

    private static DataType integerType(ArrowType.Int type) {
        return switch (type.getIsSigned() ? type.getBitWidth() : Math.max(type.getBitWidth(), 32)) {
            case 8 -> DataTypes.ByteType;
            case 16 -> DataTypes.ShortType;
            case 32 -> type.getIsSigned() ? DataTypes.IntegerType : DataTypes.LongType;
            default -> type.getIsSigned() ? DataTypes.LongType : DataTypes.createDecimalType(20, 0);
        };
    }

    private static Object unsignedAt(FieldVector vector, int row) {
        if (vector instanceof UInt8Vector longs) {
            return new BigDecimal(Long.toUnsignedString(longs.get(row)));
        }
        return ((BaseIntVector) vector).getValueAsLong(row);
    }

    private static boolean isLocal(ArrowType.Timestamp type) {
        return type.getTimezone() == null || type.getTimezone().isEmpty();
    }

    private static IntStream items(FieldVector vector, int row) {
        BaseListVector lists = (BaseListVector) vector;
        return IntStream.range(lists.getElementStartIndex(row), lists.getElementEndIndex(row));
    }

    private Object mapAt(FieldVector vector, int row) {
        List<FieldVector> pair = vector.getChildrenFromFields().get(0).getChildrenFromFields();
        Map<Object, Object> entries = new LinkedHashMap<>();
        items(vector, row)
                .forEach(at -> entries.put(valueAt(pair.get(0), at), valueAt(pair.get(1), at)));
        return CollectionConverters.asScala(entries);
    }

    private Object dateOf(int days) {
        return usesJavaTime ? LocalDate.ofEpochDay(days) : DateTimeUtils.toJavaDate(days);
    }

    private Object timestampOf(ArrowType.Timestamp type, long count) {
        ChronoUnit unit = switch (type.getUnit()) {
            case SECOND -> ChronoUnit.SECONDS;
            case MILLISECOND -> ChronoUnit.MILLIS;
            case MICROSECOND -> ChronoUnit.MICROS;
            case NANOSECOND -> ChronoUnit.NANOS;
        };
        Instant instant = Instant.EPOCH.plus(count, unit);
        if (isLocal(type)) {
            return LocalDateTime.ofInstant(instant, ZoneOffset.UTC);
        }
        return usesJavaTime
                ? instant
                : DateTimeUtils.toJavaTimestamp(DateTimeUtils.instantToMicros(instant));
    }
}
