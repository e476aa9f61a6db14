/**
 * Vector, text and scalar indexes on lake tables. Start with {@link lakedex.Session#open()}.
 *
 * <p>A call fails with a {@link lakedex.LakedexException}, and ends with a {@link
 * lakedex.CancelledException} when its thread is interrupted. Warnings go to the {@link
 * java.lang.System.Logger} named {@code lakedex}.
 */
package lakedex;
